package loadgen

import (
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestBodiesCannotBeCompressedEvenTogether(t *testing.T) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithAllLitEntropyCompression(true))
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{7, 31, 1008, 1 << 20} {
		all := make([]byte, (2<<20)/size*size)
		for at := 0; at < len(all); at += size {
			noise(all[at : at+size])
		}
		if packed := len(encoder.EncodeAll(all, nil)); packed < len(all) {
			t.Errorf("%d bytes in bodies of %d were packed into %d", len(all), size, packed)
		}
	}
}
