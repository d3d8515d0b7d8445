package rowid

import (
	"encoding/binary"
	"errors"
)

// maxID bounds decoded ids, and with them the memory that a damaged set could claim.
const maxID = 1 << 44

// MarshalBinary encodes the set as the gap before each range and its length.
func (s Set) MarshalBinary() ([]byte, error) {
	var data []byte
	var previous int64
	for first, end := range s.Ranges() {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(first-previous)), uint64(end-first))
		previous = end
	}
	return data, nil
}

// UnmarshalBinary decodes what MarshalBinary wrote.
func (s *Set) UnmarshalBinary(data []byte) error {
	var builder Builder
	var end uint64
	for len(data) > 0 {
		gap, n := binary.Uvarint(data)
		length, m := binary.Uvarint(data[max(n, 0):])
		if n <= 0 || m <= 0 || gap > maxID || length > maxID || end+gap+length > maxID {
			return errors.New("malformed set of row ids")
		}
		builder.AddRange(int64(end+gap), int64(end+gap+length))
		end, data = end+gap+length, data[n+m:]
	}
	*s = builder.Set()
	return nil
}
