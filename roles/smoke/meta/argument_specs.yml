---
# The k3prov_* options are generated from k3prov/inventory/settings.py. Edit the rest here, then run
# `python -m tools.variables`. Their types are str or raw because k3prov validates them itself, and accepts
# forms such as 128K or an empty value that Ansible's other types reject.
argument_specs:
  main:
    short_description: Run the acceptance groups against the endpoint and every engine
    description: Changes nothing. If a group fails, the play ends for every host. See docs/guides/smoke.md.
    options:
      <<: &settings
        k3prov_name:
          description: 'The deployment''s name. Its hosts store it, and refuse an inventory with another name or
            none. It is also a label in Prometheus. Default: none, and in Prometheus the inventory''s. A name of
            letters, digits, ''_'', ''.'' and ''-''. The same on all hosts.'
          type: str
        k3prov_recipe:
          description: C(kimi-k3), C(kimi-k3-release), C(kimi-k3-stable), or the path of a file in the vLLM recipes
            format. One line of text. The same on all hosts.
          type: str
          default: kimi-k3
        k3prov_variant:
          description: The recipe's checkpoint variant. One line of text. The same on all hosts.
          type: str
          default: default
        k3prov_hardware:
          description: 'The GPU model. Required offline. C(cpu) (one rank a host) is never detected. Default: detected.
            One of C(h100), C(h200), C(b200), C(b300), C(gb200), C(gb300), C(mi300x), C(mi325x), C(mi350x), C(mi355x),
            C(cpu). The same on all hosts.'
          type: str
        k3prov_interconnect:
          description: 'The fabric between hosts. A broken one fails its check, and k3prov never falls back to C(tcp).
            Offline it is C(nvlink) on GB200 and GB300, C(tcp) on C(cpu), else C(rdma). Default: detected. One of
            C(nvlink), C(rdma), C(tcp). The same on all hosts.'
          type: str
        k3prov_features:
          description: 'The complete list of recipe features to turn on. An empty value means none. Default: the
            recipe''s. List of names. The same on all hosts.'
          type: raw
        k3prov_kv_offload:
          description: How to offload the KV cache from the GPUs. One of C(none), C(simple), C(lmcache), C(offloading_cpu),
            C(offloading_fs). The same on all hosts.
          type: str
        k3prov_port:
          description: The endpoint's port. An engine behind a router or the gateway moves to another port. With
            C(k3prov_verbatim) the router moves instead. Integer from 1 to 65535. The same on all hosts.
          type: raw
          default: 8000
        k3prov_ready_timeout:
          description: Seconds that a launch may take, for vLLM, the router and the watchdog alike. Integer from
            1 to 86400. The same on all hosts.
          type: raw
          default: 3600
        k3prov_verbatim:
          description: 'true turns off the site rules: the flags and environment are only the recipe''s and yours.
            Refusals still apply. Boolean. The same on all hosts.'
          type: raw
          default: false
        k3prov_image:
          description: 'The vLLM image. Default: the recipe''s. An image''s tag or digest. The same on all hosts.'
          type: str
        k3prov_revision:
          description: 'The revision of the weights. Default: C(main). A branch, tag or commit. The same on all
            hosts.'
          type: str
        k3prov_service_template:
          description: A Jinja file that replaces the role vllm's C(service.j2), the systemd unit of each container.
            File on the controller. The same on all hosts.
          type: str
        k3prov_router_image:
          description: 'The image of C(vllm-router), which runs under P/D or with C(k3prov_router_args). Default:
            C(vllm/vllm-router:v0.1.17). An image''s tag or digest. The same on all hosts.'
          type: str
        k3prov_router_args:
          description: More arguments for C(vllm-router). They override k3prov's, and make it run in any layout.
            List of arguments. The same on all hosts.
          type: raw
        k3prov_strategy:
          description: 'The layout: C(tp), C(tep), C(dep), C(tp_pp), C(tp_dp), C(pd), C(auto), or the recipe''s
            name for one, such as C(multi_node_tp). Default: the recipe''s, for the number of hosts. One line of
            text. The same within a pool.'
          type: str
        k3prov_replicas:
          description: 'Engines to split the pool into, behind the router. It must divide the number of hosts. Default:
            1. Integer from 1 to 10000. The same within a pool.'
          type: raw
        k3prov_max_model_len:
          description: 'vLLM''s C(--max-model-len). Default: the recipe''s. Number of tokens. The same within a
            pool.'
          type: raw
        k3prov_kv_cache_dtype:
          description: 'vLLM''s C(--kv-cache-dtype). Default: the recipe''s. A name of letters, digits, ''_'', ''.''
            and ''-''. The same within a pool.'
          type: str
        k3prov_decode_context_parallel:
          description: 'TP ranks to spread each request''s KV cache over. Default: the recipe''s. Integer from 1
            to 1024. The same within a pool.'
          type: raw
        k3prov_model_runner_v2:
          description: 'Whether vLLM uses its V2 model runner. Default: the recipe''s. Boolean. The same within
            a pool.'
          type: raw
        k3prov_rust_frontend:
          description: 'Whether vLLM uses its Rust frontend. Default: the recipe''s. Boolean. The same within a
            pool.'
          type: raw
        k3prov_aiter_a8w4:
          description: 'Whether vLLM uses AITER''s A8W4 kernels on AMD GPUs. Default: the recipe''s. Boolean. The
            same within a pool.'
          type: raw
        k3prov_extra_args:
          description: More arguments for vLLM. They override everything else. List of arguments. May differ between
            hosts.
          type: raw
        k3prov_extra_env:
          description: More environment variables for vLLM. They override everything else. Mapping. May differ between
            hosts.
          type: raw
        k3prov_engine:
          description: 'The name of the host''s engine. Unset, a serving host stays in its engine. Default: by host
            order. A name of letters, digits, ''_'', ''.'' and ''-''. May differ between hosts.'
          type: str
        k3prov_address:
          description: 'The address that the other hosts use. Offline it is C(ansible_host). Default: detected.
            IP address. May differ between hosts.'
          type: str
        k3prov_interface:
          description: 'The interface that has C(k3prov_address). Default: detected. The name of one network interface.
            May differ between hosts.'
          type: str
        k3prov_model_path:
          description: 'The checkpoint''s folder. Default: the Hugging Face cache. Folder on the host. May differ
            between hosts.'
          type: str
        k3prov_runtime:
          description: 'The container runtime. Default: detected. One of C(docker), C(podman). May differ between
            hosts.'
          type: str
        k3prov_container_args:
          description: More arguments for the engine's C(docker run) or C(podman run), such as a C(--volume). List
            of arguments. May differ between hosts.
          type: raw
        k3prov_ulimits:
          description: 'The engine container''s limits. C({}) sets none. Every container gets C(nofile): the value
            here, else 524,288 or as much as the host allows. Only the host limits the number of tasks. Under Podman,
            on a host that may not raise limits, each container also gets an C(nproc) within the host''s. Default:
            on GPUs C({memlock: -1, stack: 67108864}). Mapping. May differ between hosts.'
          type: raw
        k3prov_waive:
          description: Checks whose failure becomes a warning. List of check ids. May differ between hosts.
          type: raw
        k3prov_mirrors:
          description: 'Base URLs for C(prepare)''s repositories: C(cuda), C(container_toolkit), C(amdgpu), C(docker)
            and C(epel). Mapping of names to URLs without passwords. May differ between hosts.'
          type: raw
        k3prov_recording:
          description: A recording to read in place of the host. File on the controller. May differ between hosts.
          type: str
        k3prov_api_key:
          description: 'One key for all clients. Engines check it too, so a new one restarts them. An empty key
            is an error: to serve without one, leave it unset. One line of text. The same on all hosts.'
          type: str
          no_log: true
        k3prov_api_keys:
          description: A key for each team or application, with optional limits. Changing them restarts nothing.
            Mapping. The same on all hosts.
          type: raw
          no_log: true
        k3prov_hf_token:
          description: The token for Hugging Face. One line of text. May differ between hosts.
          type: str
          no_log: true
        k3prov_registry_password:
          description: The password of C(k3prov_registry_username). It is used only to pull images. One line of
            text. May differ between hosts.
          type: str
          no_log: true
        k3prov_stage_weights:
          description: false leaves the host's weights unverified and unpinned, and its engine may reach the hub.
            Boolean. May differ between hosts.
          type: raw
          default: true
        k3prov_model_shared:
          description: 'Whether the hosts with this C(k3prov_model_path) all see the same folder. Default: detected.
            Boolean. May differ between hosts.'
          type: raw
        k3prov_hf_endpoint:
          description: 'The hub or its mirror. Default: C(HF_ENDPOINT), else Hugging Face. URL without a login.
            May differ between hosts.'
          type: str
        k3prov_hub_patience:
          description: Seconds to keep retrying the download of one file. Integer from 0 to 86400. May differ between
            hosts.
          type: raw
          default: 900
        k3prov_stage_port:
          description: The TCP port for copies of the weights between hosts. Images use the next one. Integer from
            1 to 65535. The same on all hosts.
          type: raw
          default: 8873
        k3prov_stage_network:
          description: 'The only network for copies between hosts. Default: the fastest that two hosts share. Network.
            The same on all hosts.'
          type: str
        k3prov_stage_streams:
          description: 'Files that a host downloads or copies at once. Default: half its cores, from 4 to 32. Integer
            from 1 to 64. The same on all hosts.'
          type: raw
        k3prov_stage_timeout:
          description: Seconds after which a staging job is stopped. Integer from 1 to 604800. The same on all hosts.
          type: raw
          default: 86400
        k3prov_stage_compile_caches:
          description: Whether a new host or a spare gets the compile caches of peers with the same GPUs, driver
            and image. Boolean. The same on all hosts.
          type: raw
          default: true
        k3prov_registry:
          description: A mirror that replaces Docker Hub. An image that names another registry is not affected.
            Registry. The same on all hosts.
          type: str
        k3prov_registry_username:
          description: The login for C(k3prov_registry), else for the engine image's registry. No other registry
            gets it. A name without ':'. May differ between hosts.
          type: str
        k3prov_image_archive:
          description: Files from C(docker save) to load the images from. Files on the host. May differ between
            hosts.
          type: raw
        k3prov_check_flags:
          description: Whether the image's own vLLM parses the planned flags before a running engine is stopped.
            Boolean. The same on all hosts.
          type: raw
          default: true
        k3prov_cloud:
          description: 'The provider whose NCCL settings apply. C(none) applies nobody''s. Default: detected. One
            of C(aws), C(azure), C(gcp), C(oci), C(crusoe), C(nebius), C(coreweave), C(none). May differ between
            hosts.'
          type: str
        k3prov_host_nccl:
          description: Whether the host's own NCCL settings and topology file reach the engine's container. Boolean.
            May differ between hosts.
          type: raw
          default: true
        k3prov_nccl_ignore:
          description: NCCL's variables that are not taken from the host or its cloud, such as C(NCCL_ALGO). List
            of names. May differ between hosts.
          type: raw
        k3prov_nccl_plugin:
          description: 'Where the provider''s NCCL plugin comes from. Default: on EFA C(host) if it has the libraries,
            else C(image); elsewhere C(none). One of C(host), C(image), C(none). May differ between hosts.'
          type: str
        k3prov_gateway_image:
          description: 'Any image that starts as root and has nginx 1.22 or newer on its C(PATH). Default: C(docker.io/library/nginx:1.30.6-alpine).
            An image''s tag or digest. The same on all hosts.'
          type: str
        k3prov_gateway_routes:
          description: More paths that a client with the key may request, such as C(/start_profile). List of URL
            paths. The same on all hosts.
          type: raw
        k3prov_gateway_max_body_mib:
          description: The largest request in MiB. vllm-router has its own limit, C(--max-payload-size), also 512
            MiB. Integer from 1 to 65536. The same on all hosts.
          type: raw
          default: 512
        k3prov_gateway_template:
          description: A Jinja file that replaces the role vllm's C(nginx.conf.j2), the gateway's configuration.
            File on the controller. The same on all hosts.
          type: str
        k3prov_tls_certificate:
          description: A PEM file with the server's certificate, then its issuers'. The endpoint becomes C(https).
            File on the controller. The same on all hosts.
          type: str
        k3prov_tls_key:
          description: The certificate's private key, with no passphrase. C(ansible-vault) may encrypt either file.
            File on the controller. The same on all hosts.
          type: str
        k3prov_balancer_image:
          description: 'Any image with C(sh) and HAProxy 2.6 or newer on its C(PATH). Default: C(docker.io/library/haproxy:3.2.26).
            An image''s tag or digest. The same on all hosts.'
          type: str
        k3prov_rotation_stall:
          description: Seconds without progress after which routers avoid an engine, if another serves. 0 turns
            that off. Integer from 0 to 86400. The same on all hosts.
          type: raw
          default: 10
        k3prov_virtual_address:
          description: A free address of the routers' subnet, which keepalived keeps on a router host that answers.
            IP address. The same on all hosts.
          type: str
        k3prov_recorded_with_key:
          description: C(record) writes it in place of the API key, so a replay has the same plan. Live hosts ignore
            it. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_watchdog:
          description: false removes the watchdog. Nothing then restarts a rank, and at boot each rank starts by
            itself. Frozen engines stay in the rotation, and frozen routers and gateways are not restarted. Boolean.
            The same on all hosts.
          type: raw
          default: true
        k3prov_watchdog_template:
          description: A Jinja file that replaces the role vllm's C(watchdog.j2), the watchdog's systemd unit. File
            on the controller. The same on all hosts.
          type: str
        k3prov_watchdog_port:
          description: The TCP port at which the hosts of an engine read each other's state. Integer from 1 to 65535.
            The same on all hosts.
          type: raw
          default: 29700
        k3prov_watchdog_interval:
          description: Seconds between test prompts. Integer from 1 to 86400. The same on all hosts.
          type: raw
          default: 30
        k3prov_watchdog_stall:
          description: 'Seconds that a test prompt may wait while the engine makes no progress. Default: 180, or
            the launch''s C(VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS) if longer. Integer from 1 to 86400. The same on
            all hosts.'
          type: raw
        k3prov_watchdog_backoff:
          description: Seconds before the first restart. Each further restart waits twice as long, up to 600. Integer
            from 0 to 600. The same on all hosts.
          type: raw
          default: 5
        k3prov_watchdog_restarts:
          description: Restarts in a row before the watchdog gives up. Ten minutes of serving resets the count.
            Integer from 0 to 1000. The same on all hosts.
          type: raw
          default: 5
        k3prov_slurm_runtime:
          description: What runs the containers. One of C(pyxis), C(apptainer), C(podman). The same on all hosts.
          type: str
          default: pyxis
        k3prov_slurm_account:
          description: sbatch's C(--account). A name in Slurm. The same on all hosts.
          type: str
        k3prov_slurm_partition:
          description: sbatch's C(--partition). A name in Slurm. The same within a pool.
          type: str
        k3prov_slurm_router_partition:
          description: 'The partition of the router''s job, which needs no GPU. Default: that of the first pool.
            A name in Slurm. The same on all hosts.'
          type: str
        k3prov_slurm_time:
          description: 'sbatch''s C(--time). Default: the partition''s. Time limit. The same on all hosts.'
          type: str
        k3prov_slurm_gpus:
          description: The option of sbatch that requests all GPUs of a node. With C(none), C(--exclusive) must
            bring them. One of C(gpus-per-node), C(gres), C(none). The same within a pool.
          type: str
          default: gpus-per-node
        k3prov_slurm_segment:
          description: 'sbatch''s C(--segment). It must divide an engine''s nodes, and 0 leaves it out. Default:
            the size of an engine that spans nodes over NVLink, else 0. Integer from 0 to 10000. The same within
            a pool.'
          type: raw
        k3prov_slurm_options:
          description: More options for every job, such as C(--qos=high). They override k3prov's. List of options.
            The same on all hosts.
          type: raw
        k3prov_slurm_router_options:
          description: 'More options for the router''s job, in place of the common ones. Default: C(k3prov_slurm_options).
            List of options. The same on all hosts.'
          type: raw
        k3prov_slurm_requeues:
          description: How often a job that has failed is requeued. Integer from 0 to 1000. The same on all hosts.
          type: raw
          default: 5
        k3prov_slurm_images:
          description: A C(.sqsh) or C(.sif) file to run in place of the image of C(vllm), C(router) or C(balancer).
            Mapping of services to files. The same on all hosts.
          type: raw
        k3prov_slurm_engine_template:
          description: A Jinja file that replaces the role vllm's C(engine.sbatch.j2). File on the controller. The
            same on all hosts.
          type: str
        k3prov_slurm_router_template:
          description: A Jinja file that replaces the role vllm's C(router.sbatch.j2). File on the controller. The
            same on all hosts.
          type: str
        k3prov_kubernetes_namespace:
          description: 'The namespace of every object. Default: kubectl''s. A name of up to 63 lower-case letters,
            digits and ''-''. The same on all hosts.'
          type: str
        k3prov_kubernetes_weights_claim:
          description: 'The PersistentVolumeClaim that holds the weights. Default: a folder of each node. A claim''s
            NAME, or NAME/FOLDER. The same within a pool.'
          type: str
        k3prov_kubernetes_rdma_resource:
          description: 'What a pod that uses RDMA requests, or C(none). Default: C(rdma/ib), and on EFA C(vpc.amazonaws.com/efa).
            A resource as DOMAIN/NAME, or DOMAIN/NAME=COUNT. The same within a pool.'
          type: str
        k3prov_kubernetes_host_network:
          description: 'Whether the engines'' pods use their node''s network. Default: where they use RDMA. Boolean.
            The same on all hosts.'
          type: raw
        k3prov_kubernetes_pool_template:
          description: A Jinja file that replaces the role vllm's C(pool.yaml.j2). File on the controller. The same
            on all hosts.
          type: str
        k3prov_kubernetes_router_template:
          description: A Jinja file that replaces the role vllm's C(router.yaml.j2). File on the controller. The
            same on all hosts.
          type: str
        k3prov_out:
          description: The folder for the command's files and reports. A relative path starts at the current folder.
            One line of text. The same on all hosts.
          type: str
        k3prov_yes:
          description: Consent to changes that need it, such as stopping a serving engine or installing packages.
            Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_offline:
          description: Plan without connecting to any host. Needs C(k3prov_hardware). Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_compare:
          description: Show every layout that the hosts allow, and how each fits. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_shell:
          description: Print each host's container command. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_deep:
          description: Also measure the fabric. Refused while an engine runs. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_scrub:
          description: Replace names, addresses, serial numbers and UUIDs in the recordings. Boolean. The same on
            all hosts.
          type: raw
          default: false
        k3prov_drivers:
          description: Also install the GPU driver and its companion packages. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_reboot:
          description: Reboot the hosts that need it. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_lines:
          description: 'How many of each service''s latest log lines to print, or how many entries of the history.
            Default: 100, and with C(k3prov_since) 100,000. Integer from 1 to 100000. The same on all hosts.'
          type: raw
        k3prov_only_engine:
          description: 'Act on this engine only. An empty value is an error. Default: every engine. A name of letters,
            digits, ''_'', ''.'' and ''-''. The same on all hosts.'
          type: str
        k3prov_upgrade:
          description: Resolve the image's tag and the weights' revision again, instead of using their pins. Boolean.
            The same on all hosts.
          type: raw
          default: false
        k3prov_verify:
          description: Read and verify every file of the weights again. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_no_rollback:
          description: Leave a failed launch as it is. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_take_over:
          description: Take the lock from a run that was killed. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_drain_timeout:
          description: Seconds to wait for running requests before an engine is stopped. Integer from 0 to 86400.
            The same on all hosts.
          type: raw
          default: 600
        k3prov_only_hosts:
          description: The hosts to drain or resume, as a pattern. Ansible's own C(--limit) would hide the routers.
            One line of text. The same on all hosts.
          type: str
        k3prov_reason:
          description: Why the hosts are drained. C(status) and C(history) show it. One line of text. The same on
            all hosts.
          type: str
        k3prov_message:
          description: Why this change is made. C(history) shows it. One line of text. The same on all hosts.
          type: str
        k3prov_allow_outage:
          description: Stop an engine although the others of its pool take no requests. Boolean. The same on all
            hosts.
          type: raw
          default: false
        k3prov_canary:
          description: 'Change this many engines, and stop. Default: all. Integer from 1 to 10000. The same on all
            hosts.'
          type: raw
        k3prov_use_spares:
          description: Put healthy spares in place of dead or drained hosts. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_rolling:
          description: Drain, repair and resume the serving engines, one at a time. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_purge:
          description: Also remove all else that k3prov put on the hosts, except the weights. Boolean. The same
            on all hosts.
          type: raw
          default: false
        k3prov_confirm:
          description: C(down) needs C(k3prov_yes) to stop what serves. The CLI sets it on a terminal. Boolean.
            The same on all hosts.
          type: raw
          default: false
        k3prov_url:
          description: 'The endpoint to test. C(/v1) is added to a URL with no path. Default: the inventory''s endpoint.
            API URL. The same on all hosts.'
          type: str
        k3prov_ca_file:
          description: 'PEM certificates to trust: an authority''s, or the server''s own. Default: the system''s
            authorities. File on the controller. The same on all hosts.'
          type: str
        k3prov_group:
          description: 'The groups to run. Also those that the first replica of a rolling update must pass. Default:
            all, and C(text) in a rolling update. List of C(text), C(vision), C(long_text), C(tool_calls), C(tool_choice),
            C(response_format) and C(prefix_cache). The same on all hosts.'
          type: raw
        k3prov_smoke_image:
          description: 'Your own image for the group C(vision), with C(k3prov_expect). Default: a generated image.
            File on the controller. The same on all hosts.'
          type: str
        k3prov_expect:
          description: Text that C(k3prov_smoke_image) shows. Text. The same on all hosts.
          type: str
        k3prov_share:
          description: 'How much of C(max-model-len) the long prompt fills. Setting it lifts the limit of 128K tokens.
            Default: half, and for C(smoke) at most 128K tokens. Share. The same on all hosts.'
          type: raw
        k3prov_timeout:
          description: The time limit of one request, to the end of its stream. Seconds, above 0 and up to 86400.
            The same on all hosts.
          type: raw
          default: 3600.0
        k3prov_max_tokens:
          description: The longest reply, including its reasoning. Integer from 1 to 1000000. The same on all hosts.
          type: raw
          default: 2048
        k3prov_retries:
          description: Retries of each turn whose tool call is not valid. Integer from 0 to 10. The same on all
            hosts.
          type: raw
          default: 2
        k3prov_baseline:
          description: The JSON report of an earlier run. A regression from it is a failure. File on the controller.
            The same on all hosts.
          type: str
        k3prov_tolerance:
          description: How much worse than the baseline a figure may be. Share. The same on all hosts.
          type: raw
          default: 0.25
        k3prov_junit:
          description: A JUnit XML file to write, with a test for each case and each comparison. One line of text.
            The same on all hosts.
          type: str
        k3prov_lengths:
          description: 'The lengths to measure. Each replaces the length of every pool. Only C(capacity) also takes
            this list in C(k3prov_max_model_len). Default: the inventory''s length if it sets one, else C(32K,128K,1M).
            List of up to 32, each: Number of tokens from 256 up. The same on all hosts.'
          type: raw
        k3prov_workload:
          description: C(random) sends single prompts that miss the prefix cache, and C(chat) conversations of many
            turns. One of C(random), C(chat). The same on all hosts.
          type: str
          default: random
        k3prov_turns:
          description: The turns of each conversation of the workload C(chat). Integer from 2 to 1000. The same
            on all hosts.
          type: raw
          default: 6
        k3prov_ttft:
          description: A limit on the 99th percentile of the time to first token. The report names the highest load
            in it. Seconds, as C(2) or C(0.05), or with a unit, as C(2s) or C(50ms). The same on all hosts.
          type: raw
        k3prov_tpot:
          description: The same for the time per output token. Seconds, as C(2) or C(0.05), or with a unit, as C(2s)
            or C(50ms). The same on all hosts.
          type: raw
        k3prov_concurrency:
          description: 'Concurrent requests in each step of the load. Default: rising until the KV cache is full.
            List of up to 32, each: Integer from 1 to 100000. The same on all hosts.'
          type: raw
        k3prov_input_len:
          description: 'A prompt''s size, in tokens or as a share of the length. It is cut so the request fits.
            Default: 25%. Number of tokens, or a percentage. The same on all hosts.'
          type: raw
        k3prov_output_len:
          description: An answer's size, at most half the length. Number of tokens. The same on all hosts.
          type: raw
          default: 256
        k3prov_rounds:
          description: A step sends this many times its concurrency in requests. The workload C(chat) has turns
            instead. Integer from 1 to 1000. The same on all hosts.
          type: raw
          default: 3
        k3prov_load_timeout:
          description: Seconds that one step of the load may take. Integer from 1 to 21600. The same on all hosts.
          type: raw
          default: 3600
        k3prov_fresh:
          description: Discard what an interrupted run measured. Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_to:
          description: The scheduler to write files for. One of C(slurm), C(kubernetes). The same on all hosts.
          type: str
        k3prov_nodes:
          description: Plan for this many nodes, in place of an inventory. Needs C(k3prov_hardware). Integer from
            1 to 10000. The same on all hosts.
          type: raw
        k3prov_follow:
          description: Keep printing new lines. Each host occupies a fork, so pass C(--forks) for more than 5 hosts.
            Boolean. The same on all hosts.
          type: raw
          default: false
        k3prov_service:
          description: 'The services whose logs to show, such as C(vllm), C(router) or C(watchdog). Default: all.
            List of names. The same on all hosts.'
          type: raw
        k3prov_since:
          description: Show only the log lines, or the history, from this time on. Time. The same on all hosts.
          type: str
        k3prov_probes:
          description: Also show k3prov's own health checks, reads of the metrics and test prompts that succeeded.
            Boolean. The same on all hosts.
          type: raw
          default: false
        validate_k3prov_variables:
          description: Not a setting. Its default has k3prov check the variables' names and templates first, with
            errors that suggest the nearest name and never quote a secret.
          type: raw
          default: '{{ lookup(''k3prov.cluster.check_variables'') }}'
  engine:
    short_description: Run the chosen groups, or C(text), against one engine of the plan
    description: Runs after the role C(probe), with the settings that it read. Registers C(_smoke_verdict), with
      C(ok) and C(msg).
    options:
      smoke_engine:
        description: The engine's name.
        type: str
        required: true
      <<: *settings
