"""From GPU servers reached by SSH to a working Kimi K3 endpoint on vLLM.

The interface is the CLI, the playbooks, the roles and the variables. These modules serve them.
"""

__version__ = "0.2.0"
