from minutebook_events.quota.rules import _LIMIT_DESCRIPTIONS, AT_THE_GATE, ON_SPENDING
from minutebook_settings.quotas import Limits


def test_every_numeric_limit_is_described_and_is_of_exactly_one_kind():
    limits = Limits.model_fields.keys() - {"models"}
    assert sorted([*AT_THE_GATE, *ON_SPENDING]) == sorted(limits) == sorted(_LIMIT_DESCRIPTIONS)
