"""Signals that steer or monitor GRPO. They work on plain numbers, and import no torch.

- `snr`: the filter that drops groups whose rewards hardly vary, and the monitor that stops a run with no signal.
- `critiques`: a bonus that moves advantage from an episode's bad steps to its good ones.
- `collapse`: a monitor that warns when replies stop depending on their prompts.
"""
