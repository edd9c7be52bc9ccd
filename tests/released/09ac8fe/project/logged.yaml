# The release took each row's api_key for a field of the request.
recipe: 1
extends: plain.yaml
smoke: {workload: logged.jsonl}
