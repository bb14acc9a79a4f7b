"""Which provider, model and effort a node gets."""

from msgspec import structs

from archond.config.settings import TIERS, Assistant, Preset, RunSettings
from archond.workflow.language.agent_options import AgentOptions

_BUILT_IN_TIERS = {
    ("claude", "small"): Preset("claude", "haiku"),
    ("claude", "medium"): Preset("claude", "sonnet"),
    ("claude", "large"): Preset("claude", "opus"),
    ("codex", "small"): Preset("codex", "gpt-5.5", "low"),
    ("codex", "medium"): Preset("codex", "gpt-5.5", "medium"),
    ("codex", "large"): Preset("codex", "gpt-5.5", "high"),
}


def choose(options: AgentOptions, settings: RunSettings) -> AgentOptions:
    """Fill in what the configuration says. An alias that it doesn't define is left as it is."""
    provider, model = options.provider or settings.assistant, options.model
    effort = options.effort or options.model_reasoning_effort
    if model in TIERS:
        preset = settings.tiers.get(model) or _BUILT_IN_TIERS.get((provider, model))
        model = None
    else:
        preset = settings.aliases.get(model[1:]) if model and model.startswith("@") else None
    if preset:
        provider, model, effort = preset.provider, preset.model, effort or preset.effort
    defaults = settings.assistants.get(provider, Assistant())
    sources = options.setting_sources
    return structs.replace(
        options,
        provider=provider,
        model=model or defaults.model,
        effort=effort or defaults.model_reasoning_effort,
        model_reasoning_effort=None,
        web_search_mode=options.web_search_mode or defaults.web_search_mode,
        setting_sources=defaults.setting_sources if sources is None else sources,
    )
