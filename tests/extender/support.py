from tests.support.scenario import ALL_ACTIONS, default_but, plugin


def extender(server, **arguments):
    """The plugin, with a verb for each of the server's answers."""
    verbs = {f"{hook}Verb": hook for hook in server.answers}
    given = {"urlPrefix": server.url, "httpTimeout": "30s", **verbs, **arguments}
    return plugin("extender", {f"extender.{key}": value for key, value in given.items()})


def config_for(server, actions=ALL_ACTIONS, **arguments):
    return default_but(extender(server, **arguments), actions=actions)


def only_on(*nodes):
    def predicate(request):
        return {} if request["node"]["Name"] in nodes else {"status": "no licence", "code": 2}

    return predicate
