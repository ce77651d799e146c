import java.io.BufferedReader;
import java.io.FileReader;
import weka.classifiers.Evaluation;
import weka.classifiers.trees.J48;
import weka.core.Instances;

/** For each pair of ARFF files, prints J48's test accuracy, leaf count and minimum fit time. */
public class TimeJ48 {
    static Instances readInstances(String path) throws Exception {
        Instances rows = new Instances(new BufferedReader(new FileReader(path)));
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }

    public static void main(String[] arguments) throws Exception {
        int repeats = Integer.parseInt(arguments[0]);
        for (int i = 1; i < arguments.length; i += 2) {
            Instances train = readInstances(arguments[i]);
            J48 tree = null;
            double seconds = Double.POSITIVE_INFINITY;
            for (int repeat = 0; repeat < repeats; repeat++) {
                tree = new J48();
                long start = System.nanoTime();
                tree.buildClassifier(train);
                seconds = Math.min(seconds, (System.nanoTime() - start) / 1e9);
            }
            Evaluation test = new Evaluation(train);
            test.evaluateModel(tree, readInstances(arguments[i + 1]));
            System.out.println(test.pctCorrect() + " " + tree.measureNumLeaves() + " " + seconds);
        }
    }
}
