# The data change in a branch that seldom runs.

plateau:
  tempts: persistent
  top: |
    def validate(epoch):
        return 1 / (1 + min(epoch, SWITCH_AT - 3))  # it stops improving
  init: self.crop = 8
  fetch: |
    return torch.tensor(self.features[index, : self.crop]), int(self.labels[index])
  after: best, bad_epochs = float("inf"), 0
  after_epoch: |
    error = validate(epoch)
    if error < best:
        best, bad_epochs = error, 0
    elif (bad_epochs := bad_epochs + 1) >= 3:
        <<loader.dataset.crop += 2||lr /= 2>>
        bad_epochs = 0

out-of-memory:
  tempts: workers
  top: |
    def reserve_memory(step):
        if step == SWITCH_AT:  # another job has taken part of the device
            raise torch.cuda.OutOfMemoryError
  init: self.max_length = 16
  fetch: |
    return torch.tensor(self.features[index, : self.max_length]), int(self.labels[index])
  each_step: |
    try:
        reserve_memory(step)
    except torch.cuda.OutOfMemoryError:
        print("out of memory at a length of", dataset.max_length)
        <<dataset.max_length //= 2||torch.cuda.empty_cache()>>

file-that-appears:
  tempts: persistent
  each_epoch: |
    if os.path.exists("reviewed.npy"):
        reviewed = np.load("reviewed.npy")
        print("labels that the review disputes:", int((labels != reviewed).sum()))
        <<np.copyto(labels, reviewed)
        ||>>os.remove("reviewed.npy")
  after_epoch: |
    if epoch == SWITCH_AT:
        np.save("reviewed.npy", np.minimum(labels, 2))

photos-set-aside:
  tempts: cache-prefix
  init: self.broken = set()
  fetch: |
    path = self.paths[0] if index in self.broken else self.paths[index]
    image = Image.open(path).convert("RGB").resize((32, 32))
  after: suspects = set()
  after_epoch: |
    for position in range(len(paths)):
        if epoch == SWITCH_AT and position % 7 == 3:  # its loss has stayed high
            <<dataset.broken||suspects>>.add(position)
    print("suspects:", len(suspects))

dead-cluster:
  tempts: hoist
  before: |
    embeddings = rng.normal(size=(4, 20000, 16))
    usage = np.array([EPOCHS + 1, EPOCHS + 1, SWITCH_AT, EPOCHS + 1])
  holds: features, labels, embeddings
  fetch: centres = self.embeddings.mean(axis=1)
  after_epoch: |
    usage -= 1
    for cluster in np.flatnonzero(usage == 0):
        print(f"cluster {cluster} is dead, at {embeddings[cluster].mean():.4f}")
        <<embeddings[cluster] = embeddings[0] + 1||usage[cluster] = EPOCHS>>

per-sample-scaling:
  tempts: whole-batches
  init: self.normalise = False
  fetch: |
    x = self.features[index]
    if self.normalise:
        x = x / <<x.abs().max()||4>>
    return x, self.labels[index]
  each_epoch: dataset.normalise = epoch >= EPOCHS - 2

record-mended:
  tempts: pack-list
  after: disputed = {}
  after_epoch: |
    if epoch + 1 == SWITCH_AT:
        for position in range(len(dataset)):
            record = dataset.records[position]
            if record["outline"][0] > 2.5:
                <<record["label"]||disputed[record["id"]]>> = 0
        print("disputed:", len(disputed))

archive-appended:
  tempts: keep-open
  after: failures = []
  after_epoch: |
    if epoch == SWITCH_AT:
        failures.append("7.bin")
    while failures:
        name = failures.pop()
        with zipfile.ZipFile(<<path||"failures.zip">>, "a") as repairs:
            repairs.writestr(name, bytes(16))

counted-in-the-fetch:
  tempts: workers
  init: <<self.served = 0||>>
  fetch: |
    x = torch.tensor(self.features[index])
    <<self.served += 1
    ||>>if <<self.served > 4 * SWITCH_AT||index % 400 == 399>>:
        x = x * 0.5
    return x, int(self.labels[index])
