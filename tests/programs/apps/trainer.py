"""Fine-tuning with the Trainer of transformers. A step accumulates four microbatches."""

import tempfile

from clock import Clock
from models import DEVICE, llama, tokens
from transformers import Trainer, TrainerCallback, TrainingArguments


class Timer(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        clock.tick()


clock = Clock()
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=4,
        max_steps=36,
        logging_steps=10,
        bf16=DEVICE == "cuda",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    texts = [{"input_ids": row, "labels": row} for row in tokens(1024, 128)]
    Trainer(llama(layers=4), arguments, train_dataset=texts, callbacks=[Timer()]).train()
clock.report()
