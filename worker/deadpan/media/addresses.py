"""SSRF protection: the IP addresses that an untrusted URL may resolve to."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Ranges that some versions of Python count as global, and the address of Azure's host agent.
_BLOCKED_NETWORKS = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23")]


def is_public(host: str) -> bool:
    """Return whether the IP address `host` is public. An IPv4 address embedded in IPv6 is checked instead."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if embedded := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(embedded))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _BLOCKED_NETWORKS)
