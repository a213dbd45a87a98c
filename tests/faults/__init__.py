"""Real workers under scripted faults, and a verifier that reads only what they leave behind."""
