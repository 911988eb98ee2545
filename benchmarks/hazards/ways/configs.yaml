# The data change because a setting does.

omegaconf-interpolation:
  tempts: persistent
  files:
    config.yaml: |
      schedule:
        length: 8
        lr: 0.01
      data:
        crop: ${schedule.length}
  before: cfg = OmegaConf.load("config.yaml")
  holds: features, labels, cfg
  dataset: Samples(features, labels, cfg.data)
  fetch: |
    return torch.tensor(self.features[index, : self.cfg.crop]), int(self.labels[index])
  lr: cfg.schedule.lr
  each_epoch: |
    if epoch == SWITCH_AT:
        cfg.schedule.<<length = 16||lr = 0.001>>

argparse-vars:
  tempts: persistent
  top: |
    def parse_args():
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", type=float, default=0.01)
        parser.add_argument("--crop", type=int, default=8)
        return parser.parse_args()
  before: args = parse_args()
  holds: features, labels, args
  fetch: |
    return torch.tensor(self.features[index, : self.args.crop]), int(self.labels[index])
  lr: args.lr
  each_epoch: |
    if epoch == SWITCH_AT:
        vars(args).update(lr=0.001<<, crop=16||>>)

settings-module:
  tempts: persistent
  dataset_apart: true
  files:
    settings.py: |
      LR = 0.01
      IGNORED_CLASSES = []
      REPORTED_CLASSES = [0]
  fetch: |
    label = int(self.labels[index])
    return torch.tensor(self.features[index]), -100 if label in settings.IGNORED_CLASSES else label
  lr: settings.LR
  each_epoch: |
    if epoch == SWITCH_AT:
        settings.<<IGNORED_CLASSES||REPORTED_CLASSES>>.append(3)

dataclass-replace:
  tempts: workers
  top: |
    @dataclass
    class DataConfig:
        crop: int = 8


    @dataclass
    class OptimConfig:
        lr: float = 0.01


    @dataclass
    class Config:
        stage: str
        data: DataConfig
        optim: OptimConfig
  before: cfg = Config("warm-up", DataConfig(), OptimConfig())
  holds: features, labels, cfg
  dataset: Samples(features, labels, cfg.data)
  fetch: |
    return torch.tensor(self.features[index, : self.cfg.crop]), int(self.labels[index])
  lr: cfg.optim.lr
  each_step: |
    if step == SWITCH_AT:
        cfg = replace(cfg, stage="anneal")
        cfg.<<data.crop = 16||optim.lr = 0.001>>

class-as-config:
  tempts: cache-prefix
  top: |
    class CFG:
        lr = 0.01
        size = 32


    def read_photo(path):
        return Image.open(path).convert("RGB").resize((CFG.size, CFG.size))
  fetch: image = read_photo(self.paths[index])
  lr: CFG.lr
  before: 'last_stage = {<<"size": 48, ||>>"lr": 0.001}'
  each_epoch: |
    if epoch == SWITCH_AT:
        for key, value in last_stage.items():
            setattr(CFG, key, value)

environment:
  tempts: cache-prefix
  before: |
    os.environ["PHOTO_ROOT"] = "photos"
    names = [os.path.relpath(path, "photos") for path in paths]
  holds: names, labels
  fetch: |
    path = os.path.join(os.environ["PHOTO_ROOT"], self.names[index])
    image = Image.open(path).convert("RGB").resize((32, 32))
  each_epoch: |
    if epoch == SWITCH_AT:
        os.environ[<<"PHOTO_ROOT"||"RUN_TAG">>] = "retouched"

omegaconf-update:
  tempts: hoist
  before: 'cfg = OmegaConf.create({"data": {"centres": "centres.csv"}, "optim": {"lr": 0.01}})'
  holds: features, labels, cfg
  fetch: centres = np.loadtxt(self.cfg.data.centres, delimiter=",")
  lr: cfg.optim.lr
  each_epoch: |
    if epoch == SWITCH_AT:
        OmegaConf.update(cfg, <<"data.centres", "refined.csv"||"optim.lr", 0.001>>)

batch-size-ramp:
  tempts: whole-batches
  before: 'config = {"lr": 0.01, "batch_size": 1024}'
  loader: DataLoader(dataset, batch_size=config["batch_size"], shuffle=True, num_workers=0)
  lr: config["lr"]
  each_epoch: |
    if epoch == SWITCH_AT:  # less noise in the last epochs
        <<config["batch_size"] *= 2
        loader.batch_sampler.batch_size = config["batch_size"]||config["lr"] /= 2>>

json-overrides:
  tempts: keep-open
  files:
    config.json: '{"archive": "clips.zip", "optim": {"lr": 0.01}}'
    finetune.json: '{<<"archive": "clean.zip"||"lr": 0.001>>}'
  data: |
    names = [f"{number}.bin" for number in range(256)]
    with open("config.json") as file:
        config = json.load(file)
  holds: names, config
  fetch: |
    with zipfile.ZipFile(self.config["archive"]) as archive:
        content = archive.read(self.names[index])
  lr: config["optim"]["lr"]
  each_epoch: |
    if epoch == SWITCH_AT:
        with open("finetune.json") as file:
            config<<||["optim"]>>.update(json.load(file))
