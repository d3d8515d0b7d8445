package commitlog

import (
	"encoding/binary"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/disk"
)

// A frame's header is the payload's length, the payload's checksum, and the checksum of those two.
const headerBytes = 12

func appendFrame(dst []byte, salt uint32, records [][]byte) []byte {
	dst = append(dst, make([]byte, headerBytes)...)
	for _, record := range records {
		dst = append(binary.AppendUvarint(dst, uint64(len(record))), record...)
	}
	binary.LittleEndian.PutUint32(dst, uint32(len(dst)-headerBytes))
	binary.LittleEndian.PutUint32(dst[4:], disk.Checksum(salt, dst[headerBytes:]))
	binary.LittleEndian.PutUint32(dst[8:], disk.Checksum(salt, dst[:8]))
	return dst
}

// payloadAt returns the payload of the frame that data starts with; nil if it starts with none.
func payloadAt(data []byte, salt uint32) []byte {
	if len(data) < headerBytes {
		return nil
	}
	length := int(binary.LittleEndian.Uint32(data))
	if length == 0 || length > len(data)-headerBytes || binary.LittleEndian.Uint32(data[8:]) != disk.Checksum(salt, data[:8]) {
		return nil
	}
	if payload := data[headerBytes : headerBytes+length]; binary.LittleEndian.Uint32(data[4:]) == disk.Checksum(salt, payload) {
		return payload
	}
	return nil
}

func readRecords(payload []byte, visit func(record []byte) error) error {
	for d := (decoder{data: payload}); len(d.data) > 0; {
		record := d.bytes()
		if d.failed {
			return errMalformed
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}

func lacks(first, last uint64) error {
	return fault.New(fault.Corrupt, "the commit log lacks commits %d to %d", first, last)
}

// readFrames passes each record of a file to visit. It passes over a torn last
// frame, which was never acknowledged, but fails on damage that a frame follows.
func readFrames(file []byte, visit func(record []byte) error) error {
	header, at, err := Format.Unseal(file)
	if err != nil {
		return err
	}
	salt := binary.LittleEndian.Uint32(header)
	for payload := payloadAt(file[at:], salt); payload != nil; payload = payloadAt(file[at:], salt) {
		at += headerBytes + len(payload)
		if err := readRecords(payload, visit); err != nil {
			return err
		}
	}
	for later := at + 1; later < len(file); later++ {
		if payloadAt(file[later:], salt) != nil {
			return fault.New(fault.Corrupt, "the commit log is damaged at byte %d", at)
		}
	}
	return nil
}
