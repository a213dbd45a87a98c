"""A made-up history of card payments, of which the fraudulent ones are charged back days later."""

import random
import time
from datetime import UTC, datetime

DAY = 86_400


def card_history(count, days=120, seed=0):
    """Payments and chargebacks as (seconds, record). Fraud comes at night, in bursts on a card."""
    draw, start = random.Random(seed), (time.time() // DAY - days) * DAY
    made = []
    while len(made) < count:
        fraud, card = draw.random() < 0.003, draw.randrange(5_000)
        hour = draw.gauss(3, 3) if fraud else draw.gauss(14, 4)
        at = start + draw.randrange(days) * DAY + hour % 24 * 3600
        for _ in range(draw.randint(2, 6) if fraud else 1):
            payment = {
                "card_id": f"c{card}",
                "amount": round(draw.lognormvariate(3 + fraud, 1), 2),
                "mcc": draw.choices([5411, 5812, 5732], [1, 1, 2] if fraud else [6, 3, 1])[0],
            }
            made.append((at := at + draw.uniform(1, 600), payment, fraud))
    payments, chargebacks = [], []
    for number, (at, payment, fraud) in enumerate(sorted(made, key=lambda each: each[0])):
        payments.append((at, {"payment_id": f"p{number}", "at": iso(at), **payment}))
        if fraud and (due := at + draw.uniform(2, 25) * DAY) < start + days * DAY:
            chargebacks.append((due, {"payment": {"reference": f"p{number}"}, "at": iso(due)}))
    return payments, sorted(chargebacks, key=lambda each: each[0])


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()
