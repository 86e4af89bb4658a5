// ThreadSanitizer cannot observe the locks inside the Qt libraries. These linker wrappers annotate the happens-before
// relations that Qt guarantees: posting precedes a queued call or job, and jobs precede the return of waitForDone().
#include <sanitizer/tsan_interface.h>

#include <QCoreApplication>
#include <QThreadPool>
#include <memory>

// tests/CMakeLists.txt reads these three names, so each stays on one line.
// clang-format off
#define POST "_ZN11QMetaObject16invokeMethodImplEP7QObjectPN9QtPrivate15QSlotObjectBaseEN2Qt14ConnectionTypeExPKPKvPKPKcPKPKNS2_18QMetaTypeInterfaceE"
// clang-format on
#define START "_ZN11QThreadPool5startEP9QRunnablei"
#define WAIT "_ZN11QThreadPool11waitForDoneE14QDeadlineTimer"

using PostFunction = bool(QObject*, void*, Qt::ConnectionType, qsizetype, void*, void*, void*);
using StartFunction = void(QThreadPool*, QRunnable*, int);
using WaitFunction = bool(QThreadPool*, QDeadlineTimer);
PostFunction call_real_invoke_method asm("__real_" POST), wrap_invoke_method asm("__wrap_" POST);
StartFunction call_real_start asm("__real_" START), wrap_start asm("__wrap_" START);
WaitFunction call_real_wait_for_done asm("__real_" WAIT), wrap_wait_for_done asm("__wrap_" WAIT);

namespace {

class AnnotatedJob : public QRunnable {
 public:
  AnnotatedJob(QThreadPool* pool, QRunnable* job) : pool_(pool), job_(job) {}

  void run() override {
    __tsan_acquire(this);
    job_->run();
  }
  ~AnnotatedJob() override {
    job_.reset();
    __tsan_release(pool_);
  }

 private:
  QThreadPool* pool_;
  std::unique_ptr<QRunnable> job_;
};

void register_event_callback() {
  QInternal::registerCallback(QInternal::EventNotifyCallback, [](void** receiver_and_event) {
    if (static_cast<QEvent*>(receiver_and_event[1])->type() == QEvent::MetaCall) __tsan_acquire(receiver_and_event[0]);
    return false;
  });
}
Q_CONSTRUCTOR_FUNCTION(register_event_callback)

}  // namespace

bool wrap_invoke_method(QObject* receiver, void* slot_object, Qt::ConnectionType connection_type,
                        qsizetype argument_count, void* argument_values, void* argument_type_names,
                        void* argument_meta_types) {
  __tsan_release(receiver);
  return call_real_invoke_method(receiver, slot_object, connection_type, argument_count, argument_values,
                                 argument_type_names, argument_meta_types);
}

void wrap_start(QThreadPool* pool, QRunnable* job, int priority) {
  auto* annotated_job = new AnnotatedJob(pool, job);
  __tsan_release(annotated_job);
  call_real_start(pool, annotated_job, priority);
}

bool wrap_wait_for_done(QThreadPool* pool, QDeadlineTimer deadline) {
  const bool is_done = call_real_wait_for_done(pool, deadline);
  __tsan_acquire(pool);
  return is_done;
}
