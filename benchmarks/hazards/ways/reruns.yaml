# The data change because code that set them up, or that trains on them, runs again.

global-for-each-trial:
  tempts: cache-prefix
  epochs: 3
  top: |
    MODE = "RGB"


    def configure(trial):
        global MODE
        MODE = trial.get("mode", "RGB")
  parameters: trial
  before: <<configure(trial)||print("colours:", MODE)>>
  fetch: image = Image.open(self.paths[index]).convert(MODE).resize((32, 32))
  lr: trial["lr"]
  entry: |
    for trial in [{"lr": 0.1}, {"lr": 0.01}, {"lr": 0.001<<, "mode": "L"||>>}]:
        main(trial)

table-for-each-fold:
  tempts: hoist
  epochs: 3
  top: |
    def fit_centres(fold, path):
        centres = np.random.default_rng(fold // 2).normal(size=(400, 16))
        np.savetxt(path, centres, delimiter=",")
  parameters: fold
  before: fit_centres(fold, <<"centres.csv"||f"centres_of_fold_{fold}.csv">>)
  entry: |
    for fold in range(3):
        main(fold)

archive-exported-again:
  tempts: keep-open
  top: |
    def export(names, path, generation):
        with zipfile.ZipFile(path + ".part", "w") as archive:
            for name in names:
                archive.writestr(name, bytes([generation] * 16))
        os.replace(path + ".part", path)
  calls_to_fit: |
    for generation, epochs in enumerate([SWITCH_AT, EPOCHS - SWITCH_AT]):
        fit(model, loader, epochs, lr)
        export(names, <<path||"predictions.zip">>, generation)

setup-for-each-stage:
  tempts: persistent
  init: self.setup("pretrain")
  fetch: return torch.tensor(self.features[index]), int(self.targets[index])
  methods: |
    def setup(self, stage):
        self.targets = self.labels // 2 if stage == "pretrain" else self.labels
  after: val_set = Samples(features[:8].copy(), labels[:8].copy())
  each_epoch: |
    if epoch == SWITCH_AT:
        <<dataset.setup("finetune")
        ||>>val_set.setup("finetune")
        print("validation labels:", val_set.targets.tolist())

self-training:
  tempts: persistent
  top: |
    def predict(features):
        return features[:, :4].argmax(axis=1)
  calls_to_fit: |
    fit(model, loader, SWITCH_AT, lr)
    guesses = predict(dataset.features)
    print("agreement:", int((guesses == dataset.labels).sum()))
    <<dataset.labels = guesses
    ||>>fit(model, loader, EPOCHS - SWITCH_AT, lr / 10)

next-month:
  tempts: row-arrays
  top: |
    def read_month(month):
        rng = np.random.default_rng(month)
        frame = pd.DataFrame(rng.normal(size=(1600, 4)), columns=FEATURES)
        return frame.assign(label=rng.integers(4, size=1600))
  data: frame = read_month(1)
  methods: |
    def load(self, month):
        self.frame = read_month(month)
  after: test_set = Samples(read_month(2))
  calls_to_fit: |
    for month, epochs in [(1, SWITCH_AT), (2, EPOCHS - SWITCH_AT)]:
        <<dataset.load(month)
        ||>>test_set.load(month + 1)
        fit(model, loader, epochs, lr)
        print("rows to test on:", len(test_set))

generator:
  tempts: workers
  top: |
    def warm_up(samples):
        for _ in range(SWITCH_AT):
            yield 0.001
        <<samples.crop = 16
        ||>>print("warmed up, with a crop of", samples.crop)
        while True:
            yield 0.01
  init: self.crop = 8
  fetch: |
    return torch.tensor(self.features[index, : self.crop]), int(self.labels[index])
  after: rates = warm_up(dataset)
  lr: next(rates)

photos-rendered-again:
  tempts: cache-prefix
  top: |
    def render(paths, folder):
        for path in paths[::8]:
            target = path.replace("photos", folder)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            ImageOps.solarize(Image.open(path)).save(target)
  after: render(paths[:1], "previews")
  each_epoch: |
    if epoch == SWITCH_AT:
        render(paths, <<"photos"||"previews">>)

active-learning:
  tempts: pack-list
  top: |
    def acquire(pool, count):
        pool.extend({"id": -number, "outline": [1.0] * 40, "label": 1} for number in range(count))
  calls_to_fit: |
    to_label = []
    for epochs in (SWITCH_AT, EPOCHS - SWITCH_AT):
        fit(model, loader, epochs, lr)
        acquire(<<records||to_label>>, 512)
        print("labelled:", len(records), "waiting:", len(to_label))
