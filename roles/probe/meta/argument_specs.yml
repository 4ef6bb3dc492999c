---
argument_specs:
  main:
    short_description: Validate the inventory, and read each host once
    description: Changes nothing. A host that does not answer stays in the play, for the checks to report.
    options:
      probe_read:
        description: What to read. See M(k3prov.cluster.probe).
        type: str
        choices: [everything, recording, units, status, logs]
        default: everything
      probe_whole_inventory:
        description: Refuse a play that leaves out a host, as with C(--limit).
        type: bool
        default: false
      probe_may_be_offline:
        description: Read no host when C(k3prov_offline) is true.
        type: bool
        default: false
      probe_ask:
        description:
          - Also ask each running server for a completion, in the same trip.
          - By default this is done before an apply, where C(preflight_before_apply) is true.
        type: bool
