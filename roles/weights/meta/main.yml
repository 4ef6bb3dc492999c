---
galaxy_info:
  standalone: false
  description: Bring the weights to every host, and verify them
dependencies: []
