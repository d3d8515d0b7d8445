package rowid

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
)

// maxID bounds decoded ids, and with them the memory that a damaged set could claim.
const maxID = 1 << 44

// MarshalText encodes the set as the gap before each range and its length, in base 64.
func (s Set) MarshalText() ([]byte, error) {
	var data []byte
	var previous int64
	for first, end := range s.Ranges() {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(first-previous)), uint64(end-first))
		previous = end
	}
	return base64.StdEncoding.AppendEncode(nil, data), nil
}

// UnmarshalText decodes what MarshalText wrote.
func (s *Set) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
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
