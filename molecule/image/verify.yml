---
- name: The pinned image outlasts its tag
  hosts: vllm
  gather_facts: false
  vars:
    engine: "{{ 'podman' if inventory_hostname == 'n1' else 'docker' }}"
  tasks:
    - name: Pins are read
      ansible.builtin.slurp:
        src: /var/lib/k3prov/image-pins.json
      register: stored

    - name: Image runs by its pin after its tag is removed and the store is pruned
      vars:
        pin: "{{ ((stored.content | b64decode | from_json).pins.values() | first).split()[1] }}"
      ansible.builtin.command: "{{ engine }} {{ item }}"
      loop:
        - rmi {{ k3prov_image }}
        - image prune --force
        - run --rm --network none --entrypoint true {{ pin }}
      changed_when: true
