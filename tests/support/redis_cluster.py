"""A real Redis Cluster on loopback."""

import redis

from deadpan.stack.redis import Redis
from deadpan.stack.server import LOOPBACK, allocate_port
from tests.support.commands import wait_until

SLOT_RANGES = [(0, 5_460), (5_461, 10_922), (10_923, 16_383)]


def start_cluster(stack, with_replica=False):
    """Return three primaries, followed by a replica of the first if `with_replica`."""
    bus_ports = [allocate_port() for _ in range(3 + with_replica)]
    options = ["--cluster-enabled", "yes", "--cluster-node-timeout", "1500", "--repl-diskless-sync-delay", "0"]
    options += ["--cluster-replica-validity-factor", "0"]
    servers = [
        Redis(stack.directory, [*options, "--cluster-port", str(port), "--cluster-config-file", f"nodes-{port}.conf"])
        for port in bus_ports
    ]
    stack.launch(*servers)
    clients = [redis.Redis.from_url(server.url) for server in servers]
    for client, slot_range in zip(clients, SLOT_RANGES, strict=False):
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slot_range)
    for index, client in enumerate(clients):
        for other, bus_port in zip(clients[:index], bus_ports, strict=False):
            client.execute_command("CLUSTER", "MEET", LOOPBACK, other.get_connection_kwargs()["port"], bus_port)
    wait_until(lambda: all(b"cluster_state:ok" in client.execute_command("CLUSTER", "INFO") for client in clients))
    if with_replica:
        clients[3].execute_command("CLUSTER", "REPLICATE", clients[0].execute_command("CLUSTER", "MYID"))
        wait_until(lambda: clients[3].info("replication").get("master_link_status") == "up")
        wait_until(lambda: all(b"slave" in client.execute_command("CLUSTER", "NODES") for client in clients))
    return servers
