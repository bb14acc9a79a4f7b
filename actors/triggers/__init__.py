"""The branch `triggers`: one actor for each enabled trigger."""
