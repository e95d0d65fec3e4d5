import socket


def free_ports(host, count):
    # All are held until the last is known, so that they differ.
    servers = [socket.create_server((host, 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports
