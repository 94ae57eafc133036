"""Trains a program on a public copy of the target model, then uses it through the target."""

from attack_client.attack_config import AttackConfig
from attack_client.attack_runner import AttackRunner
from attack_client.errors import AttackError
from attack_client.local_model import LocalModel, use_one_thread
from attack_client.local_training import train_white_box
from attack_client.oracle import TargetModel
from attack_client.program import Program
from attack_client.readout import fit_readout
from attack_client.reprogrammed_model import ReprogrammedModel
from attack_client.tasks import Task
from attack_client.trainer import score_samples

_MAX_READOUT_IMAGES = 1000


class WhiteBoxRunner(AttackRunner[None]):
    """Runs `Method.WHITE_BOX`. The target receives only the test images, with the program.

    The copy is `config.surrogate_name`, or else the timm model that has the target's name. The
    baseline and both readouts come from the copy, at the number of scores that the target returns.

    Raises:
        AttackError: The copy cannot be loaded, or has another input size or label count.
    """

    def __init__(self, config: AttackConfig, target: TargetModel, task: Task) -> None:
        super().__init__(config, target, task)
        name = config.surrogate_name or target.name
        self._model = model = target if isinstance(target, LocalModel) else LocalModel(name)
        if (model.input_size, model.label_count) != (target.input_size, target.label_count):
            raise AttackError(
                f"{name} (input size {model.input_size}, {model.label_count} labels) is not a copy "
                f"of {target.name} ({target.input_size}, {target.label_count} labels). Use "
                "--method search to train on a different model."
            )
        self._result = ReprogrammedModel([self._blank_program], None, task.classes)

    @property
    def result(self) -> ReprogrammedModel:
        return self._result

    def _count_min_queries(self) -> int:
        return len(self._task.test)

    def _run_stages(self) -> None:
        report = self.report
        self._result = self._fit_model(self._blank_program)
        accuracy, _ = self._result.measure_accuracy(self._model, self._task.test)
        report.accuracy_without_program = report.accuracy_of_readout = accuracy
        self._record_evaluation(accuracy)
        program = train_white_box(self.config, self._model, self._task.train, self._count_step)
        self._result = self._fit_model(program)
        with use_one_thread():
            self._evaluate_result(is_final=True)

    def _count_step(self) -> None:
        self.report.step_count += 1
        self.on_step()

    def _fit_model(self, program: Program) -> ReprogrammedModel:
        train, classes = self._task.train[:_MAX_READOUT_IMAGES], self._task.classes
        scores = score_samples(self._model.score_images, program, train)
        readout = fit_readout(scores, train.labels, len(classes), self._target.top_k)
        return ReprogrammedModel([program], readout, classes)
