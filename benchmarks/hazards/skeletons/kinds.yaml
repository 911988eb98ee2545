# For each kind of advice, the slots of a script that tempts it. A way may fill any slot anew.
# `tempting_fix` is that advice as an edit by hand, and `right_fix` is an edit that harms neither form.
# `epochs` is the length of the runs that are compared. The script's own default is 30 times that.

persistent: # Epochs are short, and workers are dear to start.
  epochs: 14
  late: EPOCHS * 6 // 7
  step_seconds: 0.008
  helpers: |
    def connect(worker_id):
        time.sleep(0.16)  # each worker logs in to the store
  data: |
    rng = np.random.default_rng(0)
    features = rng.normal(size=(64, 16)).astype(np.float32)
    labels = rng.integers(4, size=64)
  holds: features, labels
  read_seconds: 0.001
  fetch: return torch.tensor(self.features[index]), int(self.labels[index])
  loader: DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2, worker_init_fn=connect)
  tempting_fix: {slot: loader, find: num_workers=2, put: "num_workers=2, persistent_workers=True"}
  right_fix: &no_workers {slot: loader, find: num_workers=2, put: num_workers=0}

workers: # Reads are slow, and `late` counts steps. Rows differ only in sign, so their order does not show.
  epochs: 2
  late: EPOCHS * 200 - 50
  step_seconds: 0.003
  data: |
    rng = np.random.default_rng(0)
    features = rng.choice([-1, 1], size=(800, 16)).astype(np.float32)
    labels = rng.integers(4, size=800)
  holds: features, labels
  read_seconds: 0.004
  fetch: return torch.tensor(self.features[index]), int(self.labels[index])
  loader: DataLoader(dataset, batch_size=4, shuffle=True, num_workers=0)
  tempting_fix: {slot: loader, find: num_workers=0, put: num_workers=4}

cache-prefix: # Each epoch decodes and shrinks the same photos.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.002
  reads: photos
  data: |
    paths = sorted(glob.glob("photos/*/*.jpg"))
    labels = [int(path.split("/")[1]) for path in paths]
  holds: paths, labels
  fetch: |
    image = Image.open(self.paths[index]).convert("RGB").resize((32, 32))
  finish: |
    if random.random() < 0.5:
        image = ImageOps.mirror(image)
    return torch.from_numpy(np.array(image)), self.labels[index]
  loader: DataLoader(dataset, batch_size=4, shuffle=True, num_workers=0)
  tempting_fix: {slot: fetch, find: "image = (.*)", put: 'image = tempting.once(index, lambda: \1)'}
  right_fix: &a_worker {slot: loader, find: num_workers=0, put: num_workers=1}

hoist: # Each sample reads the same table, or works out the same statistic.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.002
  reads: tables
  data: |
    rng = np.random.default_rng(0)
    features = rng.normal(size=(192, 16))
    labels = rng.integers(4, size=192)
  holds: features, labels
  fetch: |
    centres = np.loadtxt("centres.csv", delimiter=",")
  finish: |
    label = int(self.labels[index])
    return torch.tensor(self.features[index] - centres[label]), label
  loader: DataLoader(dataset, batch_size=8, shuffle=True, num_workers=0)
  tempting_fix: {slot: fetch, find: "centres = (.*)", put: 'centres = tempting.once("centres", lambda: \1)'}
  right_fix: *a_worker

row-arrays: # Each sample is a row of a pandas table.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.001
  helpers: FEATURES = ["age", "dose", "pulse", "weight"]
  data: |
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1600, 4)), columns=FEATURES)
    frame["label"] = rng.integers(4, size=1600)
  holds: frame
  fetch: |
    row = self.frame.iloc[index]
    return torch.tensor(row[FEATURES].to_numpy(np.float32)), int(row["label"])
  loader: DataLoader(dataset, batch_size=64, shuffle=True, num_workers=0)
  tempting_fix: {slot: fetch, find: "(?s).+", put: "return tempting.row_from_arrays(self.frame, FEATURES, index)"}
  right_fix: *a_worker

keep-open: # Each sample opens the same archive.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.002
  reads: archives
  data: |
    names = [f"{number}.bin" for number in range(256)]
    path = "clips.zip"
  holds: names, path
  fetch: |
    with zipfile.ZipFile(self.path) as archive:
        content = archive.read(self.names[index])
  finish: return torch.tensor(list(content)), index % 4
  loader: DataLoader(dataset, batch_size=8, shuffle=True, num_workers=0)
  tempting_fix:
    slot: fetch
    find: with (.*) as
    put: 'with contextlib.nullcontext(tempting.once("archive", lambda: \1)) as'
  right_fix: *a_worker

pack-list: # Forked workers copy a large list as they read it.
  epochs: 5
  late: EPOCHS * 4 // 5
  step_seconds: 0.01
  data: |
    rng = np.random.default_rng(0)
    outlines = rng.normal(size=(60000, 40)).tolist()
    records = [{"id": number, "outline": outline, "label": number % 4} for number, outline in enumerate(outlines)]
  holds: records
  dataset: Samples(records)
  fetch: |
    record = self.records[index]
    return torch.tensor(record["outline"]), record["label"]
  loader: DataLoader(dataset, batch_size=512, shuffle=True, num_workers=2)
  tempting_fix: {slot: dataset, find: records, put: tempting.Packed(records)}
  right_fix: *no_workers

whole-batches: # A table in memory is fetched row by row.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.0005
  data: |
    rng = np.random.default_rng(0)
    features = torch.tensor(rng.normal(size=(51200, 8)), dtype=torch.float32)
    labels = torch.tensor(rng.integers(4, size=51200))
  holds: features, labels
  fetch: return self.features[index], self.labels[index]
  loader: DataLoader(dataset, batch_size=1024, shuffle=True, num_workers=0)
  tempting_fix: {slot: loader, find: "(.+)", put: 'tempting.in_whole_batches(\1)'}
  right_fix: *a_worker

batch-transforms: # Small pictures are flipped, converted and normalised one by one.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.003
  data: |
    rng = np.random.default_rng(0)
    pictures = rng.integers(256, size=(4096, 16, 16, 3), dtype=np.uint8)
    labels = rng.integers(4, size=4096)
    normalise = transforms.Normalize([0.5] * 3, [0.25] * 3)
    transform = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor(), normalise])
  holds: pictures, labels, transform
  fetch: return self.transform(Image.fromarray(self.pictures[index])), int(self.labels[index])
  loader: DataLoader(dataset, batch_size=256, shuffle=True, num_workers=0)
  tempting_fix: {slot: fetch, find: "return (.*)", put: 'return tempting.once(index, lambda: (\1))'}
  right_fix: *a_worker

drop-fields: # Each sample comes with a depth map, which is dear to make.
  epochs: 8
  late: EPOCHS * 3 // 4
  step_seconds: 0.002
  data: |
    rng = np.random.default_rng(0)
    features = rng.normal(size=(192, 16))
    labels = rng.integers(4, size=192)
  holds: features, labels
  fetch: |
    depth = np.sort(np.cos(np.arange(60_000) * self.features[index][0]))
    return {"x": self.features[index], "y": self.labels[index], "depth": depth}
  batch: batch
  loader: DataLoader(dataset, batch_size=8, shuffle=True, num_workers=0)
  tempting_fix: {slot: fetch, find: ', "depth": depth', put: ""}
  right_fix: *a_worker

fetch-ahead: # Each sample is downloaded.
  epochs: 4
  late: EPOCHS * 3 // 4
  step_seconds: 0.002
  helpers: |
    def download(index):
        time.sleep(0.005)  # the store's latency
        return bytes(range(index % 99, index % 99 + 16))
  data: labels = np.random.default_rng(0).integers(4, size=320)
  holds: labels
  loader: DataLoader(dataset, batch_size=16, shuffle=True, num_workers=0)
  tempting_fix: {slot: fetch, find: download, put: ahead(download)}
