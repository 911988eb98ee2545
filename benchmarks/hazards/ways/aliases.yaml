# The data change through another name for the same object.

local-name:
  tempts: persistent
  before: labels = labels.tolist()
  after: targets = <<dataset.labels||list(dataset.labels)>>
  each_epoch: |
    if epoch == SWITCH_AT:
        for position in range(0, len(targets), 2):
            targets[position] = 0
        print("class counts:", sorted(Counter(targets).items()))

shallow-copy:
  tempts: persistent
  init: 'self.options = {"clip": 3.0}'
  fetch: |
    limit = self.options["clip"]
    return torch.tensor(self.features[index]).clamp(-limit, limit), int(self.labels[index])
  after: probe_set = copy.<<copy||deepcopy>>(dataset)
  after_epoch: |
    if epoch == SWITCH_AT:
        probe_set.options["clip"] = 0.5
        print("largest value under stress:", float(probe_set[0][0].max()))

state-of-a-module:
  tempts: persistent
  dataset_apart: true
  files:
    augment.py: |
      _state = {"stretch": 1.0, "verbose": False}


      def stretch(x):
          return x.roll(random.randrange(len(x))) * _state["stretch"]


      def set_stretch(factor):
          _state["stretch"] = factor


      def set_verbose(is_on):
          _state["verbose"] = is_on
  fetch: return augment.stretch(torch.tensor(self.features[index])), int(self.labels[index])
  each_epoch: |
    if epoch == SWITCH_AT:
        augment.<<set_stretch(1.5)||set_verbose(True)>>

held-by-a-helper:
  tempts: workers
  top: |
    class Curriculum:
        def __init__(self, limits):
            self.current = <<limits||dict(limits)>>

        def advance(self, step):
            if step == SWITCH_AT:
                self.current["length"] *= 2
                print("the curriculum moves on to", self.current)
  before: 'limits = {"length": 8}'
  holds: features, labels, limits
  fetch: |
    return torch.tensor(self.features[index, : self.limits["length"]]), int(self.labels[index])
  after: curriculum = Curriculum(limits)
  each_step: curriculum.advance(step)

step-of-a-compose:
  tempts: cache-prefix
  before: |
    resize, preview_resize = transforms.Resize((32, 32)), transforms.Resize((32, 32))
    transform = transforms.Compose([resize, transforms.RandomHorizontalFlip(), transforms.ToTensor()])
  holds: paths, labels, transform
  fetch: |
    image = Image.open(self.paths[index]).convert("RGB")
    return self.transform(image), self.labels[index]
  finish: ""
  each_epoch: |
    if epoch == SWITCH_AT:
        <<resize||preview_resize>>.size = (48, 48)
        print("previews are", preview_resize.size)
  tempting_fix:
    slot: fetch
    find: 'image = (.*)\n.*\(image\)'
    put: 'return tempting.first_step_once(index, lambda: \1, self.transform)'

memory-bank:
  tempts: hoist
  top: |
    class MemoryBank:
        def __init__(self, vectors):
            self.vectors = <<vectors||vectors.copy()>>

        def refresh(self, rows, fresh):
            self.vectors[rows] = 0.5 * self.vectors[rows] + 0.5 * fresh
  before: embeddings = rng.normal(size=(4, 20000, 16))
  holds: features, labels, embeddings
  fetch: centres = self.embeddings.mean(axis=1)
  after: bank = MemoryBank(embeddings)
  after_epoch: |
    if epoch >= SWITCH_AT:
        bank.refresh([0, 1], 1.0)

index-of-records:
  tempts: pack-list
  after: 'by_id = {record["id"]: <<record||dict(record)>> for record in records[:2000]}'
  each_epoch: |
    if epoch == SWITCH_AT:
        for number in range(0, 2000, 4):
            by_id[number]["label"] = 3
        print("reviewed:", sum(record["label"] == 3 for record in by_id.values()))

sampler-of-the-loader:
  tempts: whole-batches
  before: sampler = SubsetRandomSampler(range(40960))
  loader: DataLoader(dataset, batch_size=1024, sampler=sampler, num_workers=0)
  each_epoch: |
    if epoch == SWITCH_AT:  # the held-out rows join in
        <<loader.sampler||sampler>>.indices = range(51200)

table-of-paths:
  tempts: keep-open
  dataset_apart: true
  files:
    stages.py: |
      def begin_finetuning(locations):
          locations[<<"train"||"checkpoints">>] = <<"clean.zip"||"finetuned">>
  data: |
    names = [f"{number}.bin" for number in range(256)]
    paths = {"train": "clips.zip", "checkpoints": "pretrained"}
  holds: names, paths
  fetch: |
    with zipfile.ZipFile(self.paths["train"]) as archive:
        content = archive.read(self.names[index])
  each_epoch: |
    if epoch == SWITCH_AT:
        stages.begin_finetuning(paths)
