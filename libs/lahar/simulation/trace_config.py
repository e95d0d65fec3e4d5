"""The scheduler config under which a trace is replayed."""

from dataclasses import replace

from lahar.scheduling.config import PREEMPT, RECLAIM, SHUFFLE, SchedulerConfig, load_config

_DEALER, _DEALS_VGPU = "deviceshare", "deviceshare.VGPUEnable"
_PACKING_CONFIG = b"""
actions: enqueue, allocate, backfill
tiers:
- plugins:
  - name: gang
  - name: predicates
  - name: deviceshare
    arguments: {deviceshare.VGPUEnable: true}
  - name: fragmentation
"""


def packing_config() -> SchedulerConfig:
    return load_config(_PACKING_CONFIG, "the packing config")


def for_trace(config: SchedulerConfig, *, fills: bool) -> SchedulerConfig:
    """A trace's pods ask for vGPU shares, so those are dealt whatever the config says."""
    config = _dealing_vgpu(config)
    if not fills:
        return config
    # The protocol holds no room for a pod that did not fit, and evicts none.
    evicting = [name for name in config.actions if name in (PREEMPT, RECLAIM, SHUFFLE)]
    warnings = [f"the action {name} has no effect with --fill: no pod leaves" for name in evicting]
    return replace(
        config,
        actions=tuple([name for name in config.actions if name not in evicting]),
        holding=replace(config.holding, is_on=False),
        warnings=(*config.warnings, *warnings),
    )


def _dealing_vgpu(config: SchedulerConfig) -> SchedulerConfig:
    dealer = next(each for each in packing_config().plugins if each.name == _DEALER)
    given = next((each for each in config.plugins if each.name == _DEALER), None)
    if not given:
        return replace(config, plugins=(*config.plugins, dealer))
    dealer = replace(
        given,
        arguments=given.arguments | dealer.arguments,
        switched_off=given.switched_off - {"enablePredicate"},
    )
    is_on = given.arguments.get(_DEALS_VGPU) in (True, "true")
    if is_on and dealer.switched_off == given.switched_off:
        return config
    return replace(
        config,
        plugins=tuple([dealer if each is given else each for each in config.plugins]),
        warnings=(*config.warnings, f"{_DEALER} deals vGPU all the same: the trace asks for it"),
    )
