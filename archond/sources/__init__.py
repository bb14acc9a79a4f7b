"""Where signals come from: signed deliveries, polls and watched files."""
