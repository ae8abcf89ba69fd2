"""What runs outside a sandbox on its behalf: `proxy.py` makes the connections that `network.py` allows."""
