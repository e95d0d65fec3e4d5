from importlib.metadata import entry_points

SERVICES = entry_points(group="lahar.services")


def unknown_variables(service, environment):
    """The LAHAR_* variables that `lahar serve SERVICE` would pass over in silence."""
    known = {f"LAHAR_{field.upper()}" for field in SERVICES[service].load().settings.model_fields}
    return {name for name in environment if name.startswith("LAHAR_")} - known
