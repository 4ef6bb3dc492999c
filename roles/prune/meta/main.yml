---
galaxy_info:
  standalone: false
  description: Remove the staged weights, images and caches that no launch needs
dependencies: []
