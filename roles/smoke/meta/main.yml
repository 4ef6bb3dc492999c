---
galaxy_info:
  standalone: false
  description: Run the acceptance groups against the endpoint and every engine
dependencies: []
