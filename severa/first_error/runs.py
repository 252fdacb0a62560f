from severa.conversations.run_text import RunText, StepText, clip, conversation_text

Run = RunText  # MOVED
Step = StepText  # MOVED
clipped = clip  # MOVED
conversation_run = conversation_text  # MOVED
