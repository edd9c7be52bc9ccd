# The shipped CPU recipe at fixed commits, so that the tests serve the same weights whatever a hub calls main.
recipe: 1
extends: ../../recipes/smollm2-cpu.yaml

target:
  revision: a10cc1512eabd3dde888204e902eca88bddb4951

speculation:
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
