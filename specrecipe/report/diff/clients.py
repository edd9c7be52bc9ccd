"""What a change takes away from the server's clients."""

from collections.abc import Iterator

from specrecipe.report.diff.cautions import Caution
from specrecipe.report.diff.side import Identity, Side

_BY_REACH = ("ClusterIP", "NodePort", "LoadBalancer")


def lost_addresses(old: Side, new: Side) -> Iterator[str]:
    """Yield clauses that complete the sentence "The service goes down: ..."."""
    was, site = old.plan.kubernetes, new.plan.kubernetes
    if was.namespace and site.namespace and was.namespace != site.namespace:
        yield "it moves to another namespace"
    elif was.namespace != site.namespace:
        named = was.namespace or site.namespace
        yield f"it moves to another namespace, unless the output without one is applied to {named} too"
    if (before := _address(old)) != (after := _address(new)):
        yield f"its address changes from {before} to {after}"
    if _reach(new) < _reach(old):
        yield f"its Service is no longer a {_BY_REACH[_reach(old)]}, for clients outside the cluster"
    if was.route and not site.route:
        yield f"its route is removed, for clients of the Gateway {was.route.gateway}"
    elif was.route and site.route:
        first, second = ((one.gateway, one.namespace or site.namespace) for one in (was.route, site.route))
        if first != second or site.route.listener not in (None, was.route.listener):
            yield f"its route leaves the Gateway {was.route.gateway} or one of its listeners"
        lost = [name for name in was.route.hostnames if name not in site.route.hostnames]
        if site.route.hostnames and (lost or not was.route.hostnames):
            yield f"its route stops answering to {', '.join(lost) or 'other hostnames'}"


def refused_clients(old: Side, new: Side) -> Iterator[Caution]:
    for name in (name for name in _served_names(old) if name not in _served_names(new)):
        message = f"Clients that ask for the model {name} are refused by the new servers."
        yield Caution("served-name", f"{message} List that name in vllm.args.served-model-name to keep them.")
    yield from (Caution("clients-refused", message) for message in _narrowings(old, new))


def _narrowings(old: Side, new: Side) -> Iterator[str]:
    was, site = old.plan.kubernetes, new.plan.kubernetes
    before, after = old.plan.context.asked, new.plan.context.asked
    if before and after and after < before:
        yield f"Requests of more than {after:,} tokens are refused from now on. The limit was {before:,}."
    if site.secrets.api_key and not was.secrets.api_key:
        yield "Clients must send the API key from now on."
    if (policy := site.network_policy) and not (
        was.network_policy and all(one in policy.allow for one in was.network_policy.allow)
    ):
        yield "The network policy admits fewer clients than before."


def _served_names(side: Side) -> tuple[str, ...]:
    names = side.plan.args.values.get("served-model-name")
    return names if isinstance(names, tuple) else (side.plan.served_name,)


def _address(side: Side) -> str:
    ports = side.service["spec"].get("ports") or [{}]
    return f"{side.plan.pod.scheme}://{Identity.of(side.service).name}:{ports[0].get('port')}"


def _reach(side: Side) -> int:
    kind = side.service["spec"].get("type")
    return _BY_REACH.index(kind) if kind in _BY_REACH else 0
