---
weights_defer: false
