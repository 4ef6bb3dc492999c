---
galaxy_info:
  standalone: false
  description: Pin each image of the plan to a digest, and bring it to every host
dependencies: []
