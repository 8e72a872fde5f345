import unittest

from app import Settings, decide
from vendor.trimtab import Gate, testing


class DecideTest(unittest.TestCase):
    def test_goes_on_once_the_canary_is_up(self) -> None:
        answer = decide(testing.batch_request(10, released=1), Settings())
        self.assertEqual(answer.targets, [1, 10])
        self.assertEqual(answer.gate, Gate.PROCEED)
