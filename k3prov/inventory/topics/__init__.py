"""The variables of each part of k3prov. Settings and Options join them."""
