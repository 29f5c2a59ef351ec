package transport

import (
	"fmt"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/internal/wire"
)

const (
	// batchBytes is where a frame stops taking further messages.
	batchBytes = 1 << 20
	// maxFrame holds a full batch and then the largest entries.
	maxFrame = 2*batchBytes + core.MaxCommand + wire.MaxConfiguration
	// maxAdminRequest is far lower, because decoding protobuf can take many times the bytes sent.
	maxAdminRequest = 1 << 20
)

// A frame is one gRPC message of the peer API: plain bytes. Sent as a frame, they are never changed again. Sent
// as a pooledFrame, they come from frameBuffers and go back there. A received frame belongs to its receiver.
type (
	frame       []byte
	pooledFrame struct{ bytes *[]byte }
)

// codec passes frames through, and leaves the admin API to protobuf.
type codec struct{}

func (codec) Name() string { return proto.Name }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	switch v := v.(type) {
	case frame:
		return mem.BufferSlice{mem.SliceBuffer(v)}, nil
	case pooledFrame:
		return mem.BufferSlice{mem.NewBuffer(v.bytes, &frameBuffers)}, nil
	}
	return encoding.GetCodecV2(proto.Name).Marshal(v)
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	if f, ok := v.(*frame); ok {
		*f = data.Materialize()
		return nil
	}
	if data.Len() > maxAdminRequest {
		return fmt.Errorf("the request takes %d bytes; the limit is %d", data.Len(), maxAdminRequest)
	}
	return encoding.GetCodecV2(proto.Name).Unmarshal(data, v)
}

// bufferPool keeps buffers at the size that they have grown to, and unlike gRPC's pools does not clear them.
type bufferPool struct{ pool sync.Pool }

var frameBuffers bufferPool

func (p *bufferPool) Get(length int) *[]byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok && cap(*buffer) >= length {
		*buffer = (*buffer)[:length]
		return buffer
	}
	// gRPC does not give back a buffer of 1 KiB or less.
	return new(make([]byte, length, max(length, 4<<10)))
}

func (p *bufferPool) Put(buffer *[]byte) {
	if cap(*buffer) <= 4*batchBytes {
		p.pool.Put(buffer)
	}
}
