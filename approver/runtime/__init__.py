"""What any controller needs: stores, queues and limiters. Knows nothing of Kubernetes."""
