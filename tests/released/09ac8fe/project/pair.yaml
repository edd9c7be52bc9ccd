recipe: 1
extends: catalogue:smollm2-cpu
