---
galaxy_info:
  standalone: false
  description: Measure the capacity at each max-model-len
dependencies: []
