"""The Kubernetes backend, and the API client that other readers of the cluster share."""
