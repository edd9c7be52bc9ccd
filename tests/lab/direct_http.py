"""HTTP to loopback servers, whatever proxy the environment names."""

import urllib.request

open_directly = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
