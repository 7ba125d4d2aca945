"""What the gateway's benchmark needs around it: an instant upstream, a load, and the servers under test."""
