"""From an inventory and a site to a plan. Nothing here touches a host."""
