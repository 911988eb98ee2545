# The data change in a function that something else calls.

lightning-loader:
  tempts: persistent
  framework: lightning
  top: |
    class LongerCrops(L.Callback):
        def on_train_epoch_start(self, trainer, pl_module):
            if trainer.current_epoch == SWITCH_AT:
                samples = trainer.train_dataloader.dataset
                <<samples.crop *= 2
                ||>>print("cropping to", samples.crop)
  callback: LongerCrops()
  init: self.crop = 8
  fetch: |
    return torch.tensor(self.features[index, : self.crop]), int(self.labels[index])

lightning-hparams:
  tempts: persistent
  framework: lightning
  top: |
    class Cooldown(L.Callback):
        def on_train_epoch_end(self, trainer, pl_module):
            if trainer.current_epoch == SWITCH_AT:
                pl_module.hparams.<<crop = 8||lr = 0.001>>
  callback: Cooldown()
  holds: features, labels, hparams
  dataset: Samples(features, labels, model.hparams)
  fetch: |
    return torch.tensor(self.features[index, : self.hparams.crop]), int(self.labels[index])

trainer-step:
  tempts: workers
  framework: trainer
  top: |
    class MaskSchedule(TrainerCallback):
        def __init__(self, train_set):
            self.train_set = train_set

        def on_step_end(self, args, state, control, **kwargs):
            if state.global_step == SWITCH_AT:
                <<self.train_set.masked = 8
                ||>>print("masked positions:", self.train_set.masked)
  callback: MaskSchedule(dataset)
  init: self.masked = 2
  fetch: |
    x = torch.tensor(self.features[index])
    x[torch.randperm(16)[: self.masked]] = 0
    return {"x": x, "labels": int(self.labels[index])}
  loader: dataloader_num_workers=0

hook-on-a-folder:
  tempts: cache-prefix
  files:
    hooks.py: |
      class ResolutionHook:
          def __init__(self, epoch):
              self.epoch = epoch

          def before_epoch(self, epoch, train_set):
              if epoch == self.epoch:
                  steps = train_set.transform.transforms
                  <<steps[0] = transforms.Resize((48, 48))
                  ||>>print("training at", steps[0].size)
  data: |
    steps = [transforms.Resize((32, 32)), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
  holds: ""
  dataset: datasets.ImageFolder("photos", transforms.Compose(steps))
  after: registered = [hooks.ResolutionHook(SWITCH_AT)]
  each_epoch: |
    for hook in registered:
        hook.before_epoch(epoch, dataset)
  tempting_fix: {slot: loader, find: dataset, put: tempting.CachedFolder(dataset)}

partial-that-saves:
  tempts: hoist
  top: |
    def save_centres(path, features, labels, epoch):
        if epoch >= SWITCH_AT:
            np.savetxt(path, [features[labels == label].mean(axis=0) for label in range(4)], delimiter=",")
  after: on_epoch_end = [functools.partial(save_centres, <<"centres.csv"||"learnt.csv">>, features, labels)]
  after_epoch: |
    for callback in on_epoch_end:
        callback(epoch)

decorated-handler:
  tempts: row-arrays
  top: |
    class Events:
        def __init__(self):
            self.handlers = {}

        def on(self, name):
            def register(handler):
                self.handlers.setdefault(name, []).append(handler)
                return handler

            return register

        def fire(self, name, *values):
            for handler in self.handlers[name]:
                handler(*values)
  after: |
    events = Events()

    @events.on("epoch_completed")
    def review_labels(epoch):
        if epoch == SWITCH_AT:
            doubtful = frame["pulse"] > 1
            <<frame.iloc[doubtful.to_numpy(), -1] = 0
            ||>>print("doubtful labels:", int(doubtful.sum()))
  after_epoch: events.fire("epoch_completed", epoch)

collate-swapped:
  tempts: whole-batches
  top: |
    def collate_coarse(samples):
        x, y = zip(*samples, strict=True)
        return torch.stack(x), torch.stack(y) // 2


    def last_phase(epoch, loader, state):
        if epoch == SWITCH_AT:
            <<loader.collate_fn = collate_coarse||print("batches in the last phase:", len(loader))>>
            state["lr"] /= 10
  after: 'state, callbacks = {"lr": 0.01}, [last_phase]'
  lr: state["lr"]
  each_epoch: |
    for callback in callbacks:
        callback(epoch, loader, state)

bound-setter:
  tempts: workers
  top: |
    class StepSchedule:
        def __init__(self, apply, milestones):
            self.apply, self.milestones, self.count = apply, milestones, 0

        def step(self):
            if self.count in self.milestones:
                self.apply(self.milestones[self.count])
            self.count += 1


    class Penalty:
        gain = 1.0

        def set_gain(self, gain):
            self.gain = gain
  init: self.gain = 1.0
  fetch: return torch.tensor(self.features[index]) * self.gain, int(self.labels[index])
  methods: |
    def set_gain(self, gain):
        self.gain = gain
  after: |
    penalty = Penalty()
    schedule = StepSchedule(<<dataset||penalty>>.set_gain, {SWITCH_AT: 0.5})
  lr: 0.01 * penalty.gain
  each_step: schedule.step()

pruner:
  tempts: pack-list
  top: |
    class Pruner:
        def __init__(self, pool):
            self.pool = pool

        def __call__(self, epoch):
            if epoch == SWITCH_AT:
                <<self.pool[:]||self.pool>> = [record for record in self.pool if record["label"]]
                print("records in the pool:", len(self.pool))
  after: callbacks = [Pruner(records)]
  each_epoch: |
    for callback in callbacks:
        callback(epoch)
