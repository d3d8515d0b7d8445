package s3

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

// minPartBytes is S3's limit for any part but the last.
const minPartBytes = 5 << 20

func (g *gateway) CreateMultipartUpload(ctx context.Context, input s3response.CreateMultipartUploadInput) (out s3response.InitiateMultipartUploadResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	attributes, invalid := given(input.Metadata, input.Tagging, input.ContentType, input.ContentEncoding, input.ContentDisposition, input.ContentLanguage, input.CacheControl, input.Expires)
	if err = cmp.Or(err, invalid); err != nil {
		return out, err
	}
	id, err := tree.Begin(g.ctx, *input.Key, attributes.With(blob.Attributes{blob.ChecksumAlgorithm: string(input.ChecksumAlgorithm), blob.ChecksumType: string(input.ChecksumType)}))
	return s3response.InitiateMultipartUploadResult{Bucket: *input.Bucket, Key: *input.Key, UploadId: id}, err
}

// upload needs WRITE even to be looked at, as it is not yet for readers.
func (g *gateway) upload(ctx context.Context, bucket, key, id *string, withParts bool) (mount.Tree, blob.Upload, error) {
	tree, err := g.tree(ctx, bucket, auth.Write)
	if err != nil {
		return tree, blob.Upload{}, err
	}
	upload, err := tree.Upload(g.ctx, *key, *id, withParts)
	return tree, upload, err
}

func (g *gateway) UploadPart(ctx context.Context, input *s3.UploadPartInput) (out *s3.UploadPartOutput, err error) {
	defer g.restate(&err, s3err.ErrNoSuchUpload)
	tree, upload, err := g.upload(ctx, input.Bucket, input.Key, input.UploadId, false)
	if err != nil {
		return nil, err
	}
	algorithm := upload.Attributes[blob.ChecksumAlgorithm]
	err = receive(tree, input, input.Body, input.ContentLength, cmp.Or(algorithm, string(input.ChecksumAlgorithm)), func(spool *mount.Spool, checksum blob.Attributes) error {
		if found, _ := checksum.Checksum(); algorithm != "" && found != algorithm {
			return s3err.GetChecksumTypeMismatchErr(types.ChecksumAlgorithm(algorithm), types.ChecksumAlgorithm(found))
		}
		etag, err := tree.AddPart(g.ctx, *input.Key, *input.UploadId, *input.PartNumber, spool, checksum)
		out = &s3.UploadPartOutput{ETag: quoted(etag)}
		checksum.PutChecksum(out)
		return err
	})
	return out, err
}

func (g *gateway) UploadPartCopy(ctx context.Context, input *s3.UploadPartCopyInput) (out s3response.CopyPartResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchUpload)
	tree, upload, err := g.upload(ctx, input.Bucket, input.Key, input.UploadId, false)
	if err != nil {
		return out, err
	}
	reader, err := g.openCopy(ctx, input.CopySource, input.CopySourceRange, backend.PreConditions{
		IfMatch: input.CopySourceIfMatch, IfNoneMatch: input.CopySourceIfNoneMatch, IfModSince: input.CopySourceIfModifiedSince, IfUnmodeSince: input.CopySourceIfUnmodifiedSince,
	})
	if err != nil {
		return out, err
	}
	defer reader.Close()
	err = spooled(tree, upload.Attributes[blob.ChecksumAlgorithm], copying(reader), func(spool *mount.Spool, checksum blob.Attributes) error {
		etag, err := tree.AddPart(g.ctx, *input.Key, *input.UploadId, *input.PartNumber, spool, checksum)
		out = s3response.CopyPartResult{ETag: quoted(etag), LastModified: time.Now()}
		checksum.PutChecksum(&out)
		return err
	})
	return out, err
}

// choose leaves an upload the parts that a request names.
func choose(upload *blob.Upload, input *s3.CompleteMultipartUploadInput) error {
	var chosen []blob.Part
	var size int64
	for i, named := range input.MultipartUpload.Parts {
		number, etag := aws.ToInt32(named.PartNumber), strings.Trim(aws.ToString(named.ETag), `"`)
		if i > 0 && number <= chosen[i-1].Number {
			return s3err.GetInvalidPartOrderErr(upload.ID)
		}
		at, found := slices.BinarySearchFunc(upload.Parts, number, func(p blob.Part, number int32) int { return cmp.Compare(p.Number, number) })
		if !found || upload.Parts[at].ETag() != etag {
			return s3err.GetInvalidPartErr(upload.ID, number, etag)
		}
		for name, value := range blob.ChecksumIn(&named) {
			if cmp.Or(upload.Parts[at].Attributes[name], value) != value {
				return s3err.GetInvalidPartErr(upload.ID, number, etag)
			}
		}
		if i > 0 && chosen[i-1].Size < minPartBytes {
			return s3err.GetEntityTooSmallErr(chosen[i-1].Size, minPartBytes)
		}
		chosen, size = append(chosen, upload.Parts[at]), size+upload.Parts[at].Size
	}
	if upload.Parts = chosen; input.MpuObjectSize != nil && *input.MpuObjectSize != size {
		return s3err.GetIncorrectMpObjectSizeErr(size, *input.MpuObjectSize)
	}
	return nil
}

// checksumOf returns that of an upload's parts together, if it has an algorithm. It must be the one that is expected, if any is.
func checksumOf(upload *blob.Upload, expected blob.Attributes) (_ blob.Attributes, err error) {
	algorithm, kind := upload.Attributes[blob.ChecksumAlgorithm], cmp.Or(upload.Attributes[blob.ChecksumType], string(types.ChecksumTypeComposite))
	name, total := blob.ChecksumPrefix+strings.ToLower(algorithm), ""
	if algorithm == "" || slices.ContainsFunc(upload.Parts, func(p blob.Part) bool { return p.Attributes[name] == "" }) {
		return nil, nil
	}
	if kind == string(types.ChecksumTypeFullObject) {
		total = upload.Parts[0].Attributes[name]
		for i := 1; i < len(upload.Parts) && err == nil; i++ {
			total, err = utils.AddCRCChecksum(types.ChecksumAlgorithm(algorithm), total, upload.Parts[i].Attributes[name], upload.Parts[i].Size)
		}
	} else {
		var composite *utils.CompositeChecksumReader
		composite, err = utils.NewCompositeChecksumReader(hashType(algorithm))
		for i := 0; i < len(upload.Parts) && err == nil; i++ {
			err = composite.Process(upload.Parts[i].Attributes[name])
			total = fmt.Sprint(composite.Sum(), "-", i+1)
		}
	}
	if bare, _, _ := strings.Cut(total, "-"); err == nil && !slices.Contains([]string{"", total, bare}, expected[name]) {
		err = s3err.GetChecksumBadDigestErr(types.ChecksumAlgorithm(algorithm))
	}
	return blob.Attributes{name: total, blob.ChecksumType: kind}, err
}

func (g *gateway) CompleteMultipartUpload(ctx context.Context, input *s3.CompleteMultipartUploadInput) (out s3response.CompleteMultipartUploadResult, _ string, err error) {
	defer g.restate(&err, s3err.ErrNoSuchUpload)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	if err != nil {
		return out, "", err
	}
	etag, invalid := backend.ComputeMultipartETagFromPartETags(*input.UploadId, input.MultipartUpload.Parts)
	made, err := tree.Complete(g.ctx, *input.Key, *input.UploadId, conditionOf(input.IfMatch, input.IfNoneMatch), func(upload *blob.Upload) (blob.Attributes, error) {
		if err := cmp.Or(choose(upload, input), invalid); err != nil {
			return nil, err
		}
		checksum, err := checksumOf(upload, blob.ChecksumIn(input))
		return upload.Attributes.Given(true).With(checksum).With(blob.Attributes{blob.ETag: strings.Trim(etag, `"`)}), err
	})
	// A client asks again if it has not heard the answer.
	if fault.Is(err, fault.UnknownFile) {
		if current, failed := tree.Look(g.ctx, *input.Key); failed == nil && *quoted(current.ETag()) == etag {
			made, err = current.Object.Object, nil
		}
	}
	out = s3response.CompleteMultipartUploadResult{Bucket: input.Bucket, Key: input.Key, ETag: quoted(made.ETag())}
	if made.Attributes.PutChecksum(&out); made.Attributes[blob.ChecksumType] != "" {
		out.ChecksumType = new(types.ChecksumType(made.Attributes[blob.ChecksumType]))
	}
	return out, "", err
}

func (g *gateway) AbortMultipartUpload(ctx context.Context, input *s3.AbortMultipartUploadInput) (err error) {
	defer g.restate(&err, s3err.ErrNoSuchUpload)
	tree, _, err := g.upload(ctx, input.Bucket, input.Key, input.UploadId, false)
	if err != nil {
		return err
	}
	return tree.Abort(g.ctx, *input.Key, *input.UploadId)
}

func (g *gateway) ListParts(ctx context.Context, input *s3.ListPartsInput) (out s3response.ListPartsResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchUpload)
	_, upload, err := g.upload(ctx, input.Bucket, input.Key, input.UploadId, true)
	after, _ := strconv.Atoi(aws.ToString(input.PartNumberMarker)) // the library has checked it
	out = s3response.ListPartsResult{
		Bucket: *input.Bucket, Key: *input.Key, UploadID: *input.UploadId, PartNumberMarker: after, MaxParts: int(aws.ToInt32(input.MaxParts)), StorageClass: types.StorageClassStandard,
		ChecksumAlgorithm: types.ChecksumAlgorithm(upload.Attributes[blob.ChecksumAlgorithm]), ChecksumType: types.ChecksumType(upload.Attributes[blob.ChecksumType]),
	}
	for _, part := range upload.Parts {
		if out.IsTruncated = int(part.Number) > after && len(out.Parts) == out.MaxParts; int(part.Number) > after && !out.IsTruncated {
			listed := s3response.Part{PartNumber: int(part.Number), ETag: *quoted(part.ETag()), Size: part.Size, LastModified: part.Modified}
			part.Attributes.PutChecksum(&listed)
			out.Parts, out.NextPartNumberMarker = append(out.Parts, listed), listed.PartNumber
		}
	}
	return out, err
}

func (g *gateway) ListMultipartUploads(ctx context.Context, input *s3.ListMultipartUploadsInput) (out s3response.ListMultipartUploadsResult, err error) {
	defer g.restate(&err, s3err.ErrNoSuchBucket)
	tree, err := g.tree(ctx, input.Bucket, auth.Write)
	if err != nil {
		return out, err
	}
	out = s3response.ListMultipartUploadsResult{
		Bucket: *input.Bucket, Prefix: aws.ToString(input.Prefix), Delimiter: aws.ToString(input.Delimiter), MaxUploads: int(aws.ToInt32(input.MaxUploads)),
		KeyMarker: aws.ToString(input.KeyMarker), UploadIDMarker: aws.ToString(input.UploadIdMarker),
	}
	found, err := tree.Uploads(g.ctx, out.Prefix)
	if err != nil {
		return out, err
	}
	slices.SortFunc(found, func(a, b blob.Upload) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.ID, b.ID)) })
	for _, upload := range found {
		key, id := upload.Key, upload.ID
		if inside, _, grouped := strings.Cut(key[len(out.Prefix):], out.Delimiter); grouped && out.Delimiter != "" {
			key, id = out.Prefix+inside+out.Delimiter, ""
		}
		if key < out.KeyMarker || key == out.KeyMarker && (out.UploadIDMarker == "" || id <= out.UploadIDMarker) || id == "" && key == out.NextKeyMarker {
			continue
		}
		if out.IsTruncated = len(out.Uploads)+len(out.CommonPrefixes) == out.MaxUploads; out.IsTruncated {
			break
		}
		if out.NextKeyMarker, out.NextUploadIDMarker = key, id; id == "" {
			out.CommonPrefixes = append(out.CommonPrefixes, s3response.CommonPrefix{Prefix: key})
		} else {
			out.Uploads = append(out.Uploads, s3response.Upload{Key: key, UploadID: id, Initiated: upload.Begun, StorageClass: types.StorageClassStandard})
		}
	}
	return out, nil
}
