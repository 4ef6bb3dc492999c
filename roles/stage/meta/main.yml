---
galaxy_info:
  standalone: false
  description: Bring the image and the weights to every host
dependencies: []
