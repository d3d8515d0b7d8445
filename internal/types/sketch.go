package types

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/axiomhq/hyperloglog"
	"github.com/influxdata/tdigest"

	"github.com/freshetdb/freshet/internal/fault"
)

// NewBitmap returns a BITMAP, which is held in Roaring's portable 64-bit format.
func NewBitmap(set *roaring64.Bitmap) Value {
	set.RunOptimize()
	stored, _ := set.MarshalBinary() // writing to memory cannot fail
	return NewString(string(stored))
}

// Bitmap returns a BITMAP's set, which for NULL is empty.
func (v Value) Bitmap() *roaring64.Bitmap {
	set := roaring64.New()
	if v.Valid {
		_ = set.UnmarshalBinary([]byte(v.Str)) // every value was checked on its way in
	}
	return set
}

// ParseBitmap reads numbers with commas between them.
func ParseBitmap(text string) (Value, error) {
	set := roaring64.New()
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		n, err := strconv.ParseUint(strings.TrimSpace(item), 10, 64)
		if err != nil {
			return Value{}, ErrInvalid
		}
		set.Add(n)
	}
	return NewBitmap(set), nil
}

// NewHLL returns an HLL, which has 2^14 registers.
func NewHLL(sketch *hyperloglog.Sketch) Value {
	stored, _ := sketch.MarshalBinary() // writing to memory cannot fail
	return NewString(string(stored))
}

// HLL returns an HLL's sketch, which for NULL is empty.
func (v Value) HLL() *hyperloglog.Sketch {
	sketch := hyperloglog.New()
	if v.Valid {
		_ = sketch.UnmarshalBinary([]byte(v.Str)) // every value was checked on its way in
	}
	return sketch
}

// A PERCENTILE is the clusters of a t-digest, each a mean and a weight.
const digestCompression = 200

// NewPercentile returns a PERCENTILE.
func NewPercentile(clusters tdigest.CentroidList) Value {
	stored, _ := binary.Append(nil, binary.LittleEndian, []tdigest.Centroid(clusters)) // they have a fixed size
	return NewString(string(stored))
}

func clustersOf(stored []byte) (tdigest.CentroidList, error) {
	const clusterBytes = 16
	clusters := make([]tdigest.Centroid, (len(stored)+clusterBytes-1)/clusterBytes)
	_, err := binary.Decode(stored, binary.LittleEndian, clusters)
	return clusters, err
}

// Percentile returns a PERCENTILE's digest, which for NULL is empty.
func (v Value) Percentile() *tdigest.TDigest {
	digest := tdigest.NewWithCompression(digestCompression)
	clusters, _ := clustersOf([]byte(v.Str)) // every value was checked on its way in
	for _, cluster := range clusters {
		digest.AddCentroid(cluster)
	}
	return digest
}

// parseSketch reads a sketch's stored form, as a dump has it, or a bitmap's numbers.
func parseSketch(stored string, t Type) (Value, error) {
	if t.Kind == Bitmap && !strings.Contains(stored, "\x00") {
		return ParseBitmap(stored)
	}
	if checkSketch([]byte(stored), t) != nil {
		return Value{}, ErrInvalid
	}
	return NewString(stored), nil
}

func checkSketch(stored []byte, t Type) (err error) {
	// No library expects forged bytes.
	defer fault.Recover(&err)
	if t.Kind == Percentile {
		clusters, err := clustersOf(stored)
		if slices.ContainsFunc(clusters, func(c tdigest.Centroid) bool { return !(c.Weight >= 1 && math.Abs(c.Mean*c.Weight) < math.MaxFloat64) }) {
			return ErrInvalid
		}
		return err
	}
	if t.Kind == HLL {
		sketch := hyperloglog.New()
		if err := sketch.UnmarshalBinary(stored); err != nil {
			return err
		}
		sketch.Estimate()
		return hyperloglog.New().Merge(sketch)
	}
	// The first eight bytes count the parts, for which room is made before they are read.
	const countBytes = 8
	if len(stored) < countBytes || binary.LittleEndian.Uint64(stored) > uint64(len(stored)) {
		return ErrInvalid
	}
	set := roaring64.New()
	if err := set.UnmarshalBinary(stored); err != nil {
		return err
	}
	return set.Validate()
}
