module example.com/trimtab-{name}

go 1.24

require trimtab.dev/sdk v0.0.0

replace trimtab.dev/sdk => ./third_party/trimtab
