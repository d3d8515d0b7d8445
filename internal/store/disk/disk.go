// Package disk writes small files durably and checks the versions of stored formats.
package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/fault"
)

// WriteFile replaces a file so that, after any crash, it is wholly old or wholly new.
func WriteFile(fs vfs.FS, path string, data []byte) error {
	temporary := path + ".new"
	file, err := fs.Create(temporary, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := fs.Rename(temporary, path); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(path))
}

// ReadFile returns a file's content.
func ReadFile(fs vfs.FS, path string) ([]byte, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	return data, errors.Join(err, file.Close())
}

// SyncDir makes a directory's entries durable.
func SyncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// MakeDir creates a private directory, durably.
func MakeDir(fs vfs.FS, path string) error {
	if err := fs.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(path))
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of data, continued from seed.
func Checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// Format is a stored format at the version that this build writes.
type Format struct {
	Name    string
	Version uint32
}

// Check refuses a version that this build cannot read.
func (f Format) Check(found uint32) error {
	if found > f.Version {
		return fault.New(fault.Unsupported,
			"the %s has format version %d, but this build reads up to version %d; run a newer Freshet", f.Name, found, f.Version)
	}
	return nil
}

func (f Format) magic() string { return "freshet " + f.Name + "\n" }

// Seal wraps content with the format's name and version, its length and a checksum.
func (f Format) Seal(content []byte) []byte {
	data := binary.LittleEndian.AppendUint32([]byte(f.magic()), f.Version)
	data = append(binary.LittleEndian.AppendUint64(data, uint64(len(content))), content...)
	return binary.LittleEndian.AppendUint32(data, Checksum(0, data))
}

// Unseal returns the content that data starts with, and how many bytes that took.
func (f Format) Unseal(data []byte) (content []byte, size int, err error) {
	magic := f.magic()
	start := len(magic) + 4 + 8
	damaged := fault.New(fault.Corrupt, "the %s is damaged", f.Name)
	if len(data) < start+4 || string(data[:len(magic)]) != magic {
		return nil, 0, damaged
	}
	if err := f.Check(binary.LittleEndian.Uint32(data[len(magic):])); err != nil {
		return nil, 0, err
	}
	length := binary.LittleEndian.Uint64(data[len(magic)+4:])
	if length > uint64(len(data)-start-4) {
		return nil, 0, damaged
	}
	end := start + int(length)
	if binary.LittleEndian.Uint32(data[end:]) != Checksum(0, data[:end]) {
		return nil, 0, fmt.Errorf("%w: its checksum is wrong", damaged)
	}
	return data[start:end], end + 4, nil
}
